package soak

import (
	"context"
	secret "crypto/rand"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	account "os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/substorm-dev/substorm/internal/testkit/pgtest"
)

// fleet is three replicas behind one address, with their database and their scheduler. All have their default timing.
type fleet struct {
	site
	database *daemon
	password string
	// pool reaches the database with no proxy.
	pool     *pgxpool.Pool
	replicas []*replica
	// asUser are the variables that lead a command through the balancer.
	asUser []string
	taken  map[string]bool
}

type replica struct {
	*daemon
	network *pgtest.Proxy
	// These are its own addresses.
	api, tasks, health string
	// inRotation is the outcome of the balancer's last check.
	inRotation atomic.Bool
}

func newFleet(t *testing.T) *fleet {
	programs, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	if len(programs) == 0 {
		t.Fatal("it needs Debian's package postgresql")
	}
	f := &fleet{site: newSite(t, build(t), "testdata/chaos"), password: secret.Text(), taken: map[string]bool{}}
	store := f.startDatabase(programs[len(programs)-1])
	scheduler := f.freeAddress("127.0.0.1")
	f.startDaemon("local", func() *exec.Cmd {
		return f.command(context.Background(), "local", "--listen", scheduler, "--work-dir", f.path("agents"))
	})

	api := f.balance(func(r *replica) string { return r.api })
	advertised := f.balance(func(r *replica) string { return r.tasks })
	for _, name := range []string{"a", "b", "c"} {
		r := &replica{api: f.freeAddress(aside), tasks: f.freeAddress(aside), health: f.freeAddress(aside)}
		r.network = pgtest.NewProxy(t, pgtest.With(t, store, "application_name", name), 0)
		r.daemon = f.startDaemon(name, func() *exec.Cmd {
			cmd := f.command(context.Background(), "serve", "--cluster", scheduler, "--state-dir", f.path(name), "--queues", "queues.yaml",
				"--listen", r.api, "--metrics-listen", r.health, "--task-listen", r.tasks, "--advertise", advertised)
			cmd.Env = append(slices.Clone(cmd.Env), "SUBSTORM_STORE="+r.network.URL)
			return cmd
		})
		f.replicas = append(f.replicas, r)
	}
	var checks sync.WaitGroup
	t.Cleanup(checks.Wait)
	for _, r := range f.replicas {
		checks.Go(func() {
			for pause(t.Context(), time.Second) {
				r.inRotation.Store(r.answers("/healthz") == nil)
			}
		})
	}

	me, err := account.Current()
	f.must(err)
	token, err := f.run([]string{"SUBSTORM_STORE=" + store}, "token", "create", "--admin", "--user", me.Username)
	f.must(err)
	f.asUser = []string{"SUBSTORM_SERVER=http://" + api, "SUBSTORM_TOKEN=" + strings.TrimSpace(token)}
	return f
}

// run returns a command's standard output.
func (f *fleet) run(variables []string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(f.Context(), patience)
	defer cancel()
	var complaints strings.Builder
	cmd := f.command(ctx, args...)
	cmd.Env, cmd.Stderr = slices.Concat(cmd.Env, variables), &complaints
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("substorm %q: %w: %s", args, err, &complaints)
	}
	return string(out), err
}

// aside is a loopback address that no connection has as its source, so a port stays free while its server is down.
const aside = "127.0.0.2"

func (f *fleet) freeAddress(host string) string {
	for {
		listener, err := net.Listen("tcp", host+":0")
		f.must(err)
		f.must(listener.Close())
		if address := listener.Addr().String(); !f.taken[address] {
			f.taken[address] = true
			return address
		}
	}
}

// startDatabase returns its URL.
func (f *fleet) startDatabase(programs string) string {
	dir, err := os.MkdirTemp("", "chaos") // The user postgres cannot enter the test's own.
	f.must(err)
	f.Cleanup(func() { f.must(os.RemoveAll(dir)) })
	f.must(os.WriteFile(filepath.Join(dir, "password"), []byte(f.password), 0o600))
	attributes := &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	if os.Getuid() == 0 { // PostgreSQL refuses to run as root.
		owner, err := account.Lookup("postgres")
		f.must(err)
		uid, err := strconv.Atoi(owner.Uid)
		f.must(errors.Join(err, os.Chown(dir, uid, -1), os.Chown(filepath.Join(dir, "password"), uid, -1)))
		attributes.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(uid)}
	}
	program := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(programs, name), append([]string{"-D", "data"}, args...)...)
		cmd.Dir, cmd.SysProcAttr = dir, attributes
		return cmd
	}
	initdb := program("initdb", "--username", "substorm", "--pwfile", "password", "--auth", "scram-sha-256", "--no-locale", "--no-sync")
	if out, err := initdb.CombinedOutput(); err != nil {
		f.Fatalf("%v\n%s", err, out)
	}
	address := f.freeAddress(aside)
	_, port, _ := net.SplitHostPort(address)
	f.database = f.startDaemon("postgres", func() *exec.Cmd {
		return program("postgres", "-h", aside, "-p", port, "-c", "unix_socket_directories=")
	})
	store := "postgres://substorm:" + f.password + "@" + address + "/postgres?sslmode=disable"
	f.pool, err = pgxpool.New(context.Background(), store)
	f.must(err)
	f.Cleanup(f.pool.Close)
	f.awaitDatabase()
	return store
}

func (f *fleet) awaitDatabase() { f.must(until(func() error { return f.pool.Ping(f.Context()) })) }

// balance returns an address that leads to any replica in rotation. Like a real balancer, it learns late that one has failed.
func (f *fleet) balance(target func(*replica) string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	f.must(err)
	f.Cleanup(func() { f.must(listener.Close()) })
	forward := func(client net.Conn) {
		defer func() { _ = client.Close() }()
		up := slices.DeleteFunc(slices.Clone(f.replicas), func(r *replica) bool { return !r.inRotation.Load() })
		if len(up) == 0 {
			return
		}
		if server, err := net.Dial("tcp", target(up[rand.IntN(len(up))])); err == nil {
			go func() { _, _ = io.Copy(server, client); _ = server.Close() }()
			_, _ = io.Copy(client, server)
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go forward(client)
		}
	}()
	return listener.Addr().String()
}

func (r *replica) answers(path string) error {
	reply, err := (&http.Client{Timeout: 5 * time.Second}).Get("http://" + r.health + path)
	if err != nil {
		return err
	}
	page, err := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s of replica %s gives %s: %s", path, r.name, reply.Status, page)
	}
	return errors.Join(err, reply.Body.Close())
}

// A term counts from when the leader drives its first Framework.
var beganToLead = regexp.MustCompile(`msg=serving (?s:.*?)time=(\S+) level=INFO msg=driving `)

// leader returns the replica that last began to lead, and when.
func (f *fleet) leader() (leader *replica, since time.Time) {
	for _, r := range f.replicas {
		for _, found := range beganToLead.FindAllStringSubmatch(r.log(), -1) {
			at, err := time.Parse(time.RFC3339, found[1])
			if f.must(err); at.After(since) {
				leader, since = r, at
			}
		}
	}
	return leader, since
}

// awaitCalm returns the leader once it is ready, and all are in rotation.
func (f *fleet) awaitCalm() (leader *replica) {
	f.must(until(func() error {
		for _, r := range f.replicas {
			if !r.inRotation.Load() {
				return fmt.Errorf("replica %s is not up: %w", r.name, r.answers("/healthz"))
			}
		}
		if leader, _ = f.leader(); leader == nil {
			return errors.New("no replica has led")
		}
		return leader.answers("/readyz")
	}))
	return leader
}

// daemon is a process that can be ended and started again. Its runs share one log.
type daemon struct {
	site    *site
	name    string
	command func() *exec.Cmd
	running *exec.Cmd
}

func (f *fleet) startDaemon(name string, command func() *exec.Cmd) *daemon {
	d := &daemon{site: &f.site, name: name, command: command}
	d.start()
	f.Cleanup(func() {
		if d.running.ProcessState == nil {
			d.signal(syscall.SIGCONT)
			_ = d.end(syscall.SIGINT)
		}
		f.must(os.WriteFile(filepath.Join(f.ArtifactDir(), name+".log"), []byte(d.log()), 0o600))
	})
	return d
}

func (d *daemon) start() {
	log, err := os.OpenFile(d.site.path(d.name+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	d.site.must(err)
	d.running = d.command()
	d.running.Stderr = log
	d.site.must(errors.Join(d.running.Start(), log.Close()))
}

func (d *daemon) log() string { return d.site.read(d.name + ".log") }

func (d *daemon) signal(signal syscall.Signal) { d.site.must(d.running.Process.Signal(signal)) }

func (d *daemon) end(signal syscall.Signal) error {
	d.signal(signal)
	overdue := time.AfterFunc(patience, func() { _ = d.running.Process.Signal(syscall.SIGQUIT) })
	defer overdue.Stop()
	return d.running.Wait()
}
