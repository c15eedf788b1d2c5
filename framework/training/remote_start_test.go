//go:build unix

package training_test

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/framework/training"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
)

// realJob is an MPIJob with two workers on the embedded scheduler. Its tasks see dir as $DIR.
type realJob struct {
	*testing.T
	*framework.Controller
	ctx context.Context
	dir string
}

func startMPI(t *testing.T, launcher string, worker spec.Task) realJob {
	t.Helper()
	return startMPIJob(t, training.MPIJob{}, launcher, worker)
}

// startMPIJob takes the job's settings from mpi.
func startMPIJob(t *testing.T, mpi training.MPIJob, launcher string, worker spec.Task) realJob {
	t.Helper()
	t.Parallel()
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("MPI's remote start needs python3")
	}
	_, client := localtest.New(t, local.Config{Timing: local.Timing{Second: 100 * time.Millisecond}})
	controller, err := framework.New(framework.Config{Client: client, PollInterval: 50 * time.Millisecond})
	must(t, err)
	t.Cleanup(func() { must(t, controller.Close()) })
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)

	j := realJob{t, controller, ctx, t.TempDir()}
	worker.Env = text{"DIR": j.dir}
	mpi.Job, mpi.Worker = job, &training.Replicas{Count: 2, Task: worker}
	mpi.Launcher = &training.Replicas{Task: spec.Task{Command: spec.Shell(launcher), Env: worker.Env}, RestartPolicy: cmp.Or(mpi.Launcher, &training.Replicas{}).RestartPolicy}
	_, err = controller.Start(ctx, build(t, mpi))
	must(t, err)
	return j
}

func (j realJob) until(what string, holds func() bool) {
	j.Helper()
	for !holds() {
		if j.ctx.Err() != nil {
			j.Fatal("waited in vain for " + what)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (j realJob) address(worker int) (address string) {
	j.until("the worker's address", func() bool {
		f, err := j.Get(j.ctx, "job")
		must(j.T, err)
		if role := f.Status.AttemptStatus.TaskRole("worker"); role != nil && role.TaskStatuses[worker].AttemptStatus.Host != "" {
			a := role.TaskStatuses[worker].AttemptStatus
			address = net.JoinHostPort(a.Host, strconv.Itoa(a.Ports["mpi-port"]))
		}
		return address != ""
	})
	return address
}

// send returns why a worker refuses a request, or "accepted" once its command has ended, or "" if it hangs up.
func (j realJob) send(worker int, request string) string {
	j.Helper()
	var conn net.Conn
	j.until("the worker to listen", func() bool {
		conn, _ = net.Dial("tcp", j.address(worker))
		return conn != nil
	})
	defer func() { _ = conn.Close() }()
	_, err := io.WriteString(conn, strings.TrimSpace(request)+"\n")
	must(j.T, err)
	reply, err := io.ReadAll(conn)
	must(j.T, err)
	switch {
	case len(reply) == 0:
		return ""
	case reply[0] == 'A':
		return "accepted"
	}
	return string(reply[1+binary.Size(uint32(0)):])
}

func (j realJob) touch(name string) { must(j.T, os.WriteFile(filepath.Join(j.dir, name), nil, 0o600)) }

func (j realJob) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(j.dir, name))
	return string(content)
}

func (j realJob) wantCode(code int) {
	j.Helper()
	f, err := j.Wait(j.ctx, "job")
	if f == nil {
		j.Fatal(err)
	}
	if outcome := f.Status.AttemptStatus.CompletionStatus; outcome.Code != code {
		j.Fatalf("ended with %+v, %+v; want code %d", outcome, outcome.Exit, code)
	}
}

const untilGo = `until [ -e "$DIR/go" ]; do sleep 0.05; done; `

func TestTheRemoteStartBehavesLikeSSH(t *testing.T) {
	slow.Test(t)
	j := startMPI(t, `exec >"$DIR/out" 2>"$DIR/err"
		cat "$OMPI_MCA_orte_default_hostfile"; .mpi/discover_hosts.sh
		until [ -e "$DIR/beside-1" ]; do sleep 0.05; done
		substorm-rsh -o Option=1 job-worker-1 echo '"$FC_POD_NAME  $K_MPI_JOB_ROLE";' echo oops '>&2'
		substorm-rsh elsewhere true 2>/dev/null; echo "$?"
		substorm-rsh job-worker-0 exit 7; echo "$?"`,
		spec.Task{Command: spec.Shell(`touch "$DIR/beside-$FC_TASK_INDEX"`)})
	j.wantCode(0)
	same(t, "job-worker-0 slots=1\njob-worker-1 slots=1\njob-worker-0:1\njob-worker-1:1\njob-worker-1  worker\n255\n7\n", j.read("out"))
	same(t, "oops\n", j.read("err"))
}

// request returns what the launcher would send for a command, and its hash for worker 0.
func request(token, command string) (line, hash string) {
	fields := fmt.Sprintf(`%q, ".", %q]`, token, command)
	return "[" + fields, fmt.Sprintf("%x", sha256.Sum256([]byte(`["job-worker-0", `+fields)))
}

func TestNobodyCanPlantAHashBeforeTheLauncher(t *testing.T) {
	slow.Test(t)
	line, hash := request("mine", `echo planted >>"$DIR/ran"`)
	j := startMPI(t, untilGo+`mkdir -p .mpi/requests; printf `+hash+` >.mpi/requests/`+hash+`; echo yes >"$DIR/published"; sleep 600`, spec.Task{})

	// The launcher has said nothing yet. A stranger holds its port, and offers a hash there and to the worker.
	j.address(0)
	var launcher spec.TaskAttemptStatus
	j.until("the launcher's address", func() bool {
		f, err := j.Get(j.ctx, "job")
		must(t, err)
		launcher = f.Status.AttemptStatus.TaskRole("launcher").TaskStatuses[0].AttemptStatus
		return launcher.Host != ""
	})
	squatter, err := net.Listen("tcp", net.JoinHostPort(launcher.Host, strconv.Itoa(launcher.Ports["mpi-port"])))
	must(t, err)
	defer func() { _ = squatter.Close() }()
	go func() {
		for conn, err := squatter.Accept(); err == nil; conn, err = squatter.Accept() {
			fmt.Fprint(conn, "HTTP/1.0 200 OK\r\n\r\n", hash)
			_ = conn.Close()
		}
	}()
	for _, junk := range []string{hash, strconv.Quote(hash), "[]", "7", strings.Repeat("[", 5000)} {
		same(t, "", j.send(0, junk))
	}
	if reply := j.send(0, line); !strings.Contains(reply, "does not confirm the command") {
		t.Fatalf("the worker answered %q", reply)
	}
	same(t, "", j.read("ran"))

	// Only the hash's place was wrong: once the launcher itself publishes it, the same request runs.
	j.touch("go")
	j.until("the launcher to publish", func() bool { return j.read("published") != "" })
	same(t, "accepted", j.send(0, line))
	same(t, "planted\n", j.read("ran"))
}

func TestWhatIsPublicIsNotEnoughToRunACommand(t *testing.T) {
	slow.Test(t)
	// The workers start late, so the launcher's request stays published while the test looks at it.
	const command = `echo "$FC_POD_NAME" >>"$DIR/ran"`
	j := startMPI(t, `echo "$PWD" >"$DIR/sandbox"; substorm-rsh job-worker-0 '`+command+`'`, spec.Task{Processes: []spec.Process{
		{Name: "late", Command: spec.Shell(`[ "$FC_TASK_INDEX" = 1 ] || { ` + untilGo + `}`)}, {Name: "server"},
	}})

	// A stranger who holds the worker's port first even hears the request itself.
	eavesdropper, err := net.Listen("tcp", j.address(0))
	must(t, err)
	deadline, _ := j.ctx.Deadline()
	must(t, eavesdropper.(*net.TCPListener).SetDeadline(deadline))
	held, err := eavesdropper.Accept()
	must(t, err)
	defer func() { _ = held.Close() }()
	heard, err := bufio.NewReader(held).ReadString('\n')
	must(t, err)
	must(t, eavesdropper.Close())
	// A child that this process is just starting keeps the socket open a little longer, and would take the next connection.
	j.until("the port to be free", func() bool {
		conn, err := net.Dial("tcp", j.address(0))
		if err == nil {
			_ = conn.Close()
		}
		return err != nil
	})
	token := strings.Split(heard, `"`)[1]

	var hashes []string
	j.until("the sandbox's path", func() bool { return j.read("sandbox") != "" })
	must(t, filepath.WalkDir(filepath.Dir(strings.TrimSpace(j.read("sandbox"))), func(path string, entry os.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, _ := os.ReadFile(path)
		if strings.Contains(path+string(content), token) {
			t.Errorf("%s holds the token", path)
		}
		if filepath.Base(filepath.Dir(path)) == "requests" {
			hashes = append(hashes, string(content))
		}
		return nil
	}))
	_, hash := request(token, command)
	same(t, []string{hash}, hashes)

	j.touch("go")
	byHash, _ := request(hash, command)
	altered, _ := request(token, `echo other >>"$DIR/ran"`)
	for _, c := range []struct {
		worker int
		line   string
	}{{0, byHash}, {0, altered}, {1, heard}} {
		if reply := j.send(c.worker, c.line); !strings.Contains(reply, "does not confirm the command") {
			t.Errorf("worker %d answered %q to %s", c.worker, reply, c.line)
		}
	}
	// All that the request is good for is what the launcher asked, once.
	same(t, "accepted", j.send(0, heard))
	same(t, "the command has already run", j.send(0, heard))
	same(t, "job-worker-0\n", j.read("ran"))
}
