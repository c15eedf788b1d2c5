package cli_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
)

// team is the machine of a user who has only a URL and a token, and that of their server.
type team struct {
	*machine
	host       *machine
	server     *process
	flags      []string
	url, token string
}

func newTeam(t *testing.T) *team {
	slow.Test(t)
	m := &team{machine: newMachine(t), host: machineOf(t), url: "http://127.0.0.1:0"}
	m.env = append(m.env, "SUBSTORM_STATE_DIR=", "SUBSTORM_ROLE=")
	m.token = strings.TrimSpace(m.host.start("token", "create", "--user", "tester").exits(0).output())
	return m
}

// teamOnCluster has a server whose tasks outlive it, and a user whose variables lead there.
func teamOnCluster(t *testing.T) (*team, *cluster) {
	m := newTeam(t)
	c := m.host.cluster("--open")
	m.listen("--cluster", c.url)
	m.env = append(m.env, "SUBSTORM_SERVER="+m.url, "SUBSTORM_TOKEN="+m.token)
	return m, c
}

// listen starts the server, at the address and with the flags that it had before.
func (m *team) listen(flags ...string) {
	m.Helper()
	_, address, _ := strings.Cut(m.url, "://")
	m.flags = append(m.flags, flags...)
	m.server = m.host.start(append([]string{"serve", "--listen", address}, m.flags...)...)
	m.url = m.server.says(apiURL.String())
}

func (m *team) login(token string, args ...string) *process {
	cmd := exec.Command("substorm", append([]string{"login"}, args...)...)
	cmd.Stdin = strings.NewReader(token + "\n")
	return m.startCommand(cmd)
}

func (m *team) wantStarts(want int) {
	m.Helper()
	if got := len(m.words("starts")); got != want {
		m.Fatalf("tasks have started %d times, want %d", got, want)
	}
}

func TestARunFollowsThroughARestartOfItsServer(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			m, c := teamOnCluster(t)
			run := m.start("run", m.spec("job", 2, untilReleased+"; echo done"))
			run.says(`(?s)\| up.*\| up`)
			m.server.signal(signal)
			m.server.exits(map[syscall.Signal]int{syscall.SIGKILL: -1}[signal])
			run.says(`waiting for http\S+, which does not answer`)
			m.start("list").exits(3).says(`connection refused`)
			c.wantTasks(2, 2)

			m.write("release", "")
			m.listen()
			output := run.exits(0).output()
			if strings.Count(output, "| up") != 2 || strings.Count(output, "| done") != 2 {
				t.Error("a line is missing, or is shown twice")
			}
			c.wantTasks(2, 0)
			if _, err := os.Stat(filepath.Join(m.dir, ".local")); err == nil {
				t.Error("the client has made a state directory")
			}
		})
	}
}

func TestCtrlCStopsTheWorkThroughAServerOnceThatIsBack(t *testing.T) {
	m, c := teamOnCluster(t)
	file := m.spec("job", 1, `trap 'echo saved; exit' TERM; echo up; sleep 600 & wait`)
	run := m.start("run", file)
	run.says(`\| up`)
	run.signal(syscall.SIGINT)
	run.exits(130).says(`(?s)\| saved\n.*job was stopped.*interrupted by Ctrl-C`)
	m.wantCode("job", spec.CodeStopped)

	run = m.start("run", file)
	run.says(`\| up`)
	m.server.kill()
	run.signal(syscall.SIGINT)
	run.says(`the tasks go on until the stop can be recorded`)
	m.listen()
	run.exits(130).says(`job was stopped`)
	c.wantTasks(2, 0)
}

func TestARunThatIsCutOffFromItsServerIsNotRepeated(t *testing.T) {
	m, _ := teamOnCluster(t)
	file := m.spec("job", 1, untilReleased+`; [ ! -e "$DIR/fail" ] || exit 210`)
	run := m.start("run", file)
	run.says(`\| up`)
	run.signal(syscall.SIGHUP)
	run.exits(130).says(`leaving 1 task on http\S+ to 'substorm serve'`)
	m.start("run", file, "--env", "A=b").exits(2).says(`job is unfinished, and run never changes`)
	run = m.start("run", file)
	run.says(`taking up 1 task`)
	run.kill()

	// The work finishes with nobody following.
	m.write("fail", "")
	m.write("release", "")
	m.start("wait", "job").exits(1)
	m.start("run", file).exits(1).says(`is not run again`)
	m.wantStarts(1)

	m.must(os.Remove(filepath.Join(m.dir, "release")))
	for _, says := range []string{`starting the remaining tasks`, `taking up`} {
		run = m.start("retry", "job")
		run.says(says)
		run.kill()
	}
	m.write("release", "")
	m.start("wait", "job").exits(1)
	m.start("retry", "job").exits(1).says(`is not run again`)
	m.wantStarts(2)

	// Once its verdict has been given, the same command is a new run.
	m.start("run", file).exits(1).says(`this is run 3`)
	m.wantStarts(3)
}

func TestARunLeavesAloneOneThatHasBegunSinceItsPlan(t *testing.T) {
	m, _ := teamOnCluster(t)
	target, err := url.Parse(m.url)
	m.must(err)
	arrived, goOn := make(chan bool, 1), make(chan bool)
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		if r.SetURL(target); r.In.Method == http.MethodPost && r.In.URL.Path == "/api/v1/objects" {
			arrived <- true
			<-goOn
		}
	}})
	defer proxy.Close()
	letGo := sync.OnceFunc(func() { close(goOn) })
	defer letGo()
	file := m.spec("job", 1, untilReleased)
	late := m.start("run", file, "--env", "A=b", "--server", proxy.URL)
	if !await(func() bool { return len(arrived) > 0 }) {
		t.Fatal("it has submitted nothing")
	}
	m.start("submit", file).exits(0)
	letGo()
	late.exits(2).says(`run 1 has not finished`)
	m.start("submit", file).exits(0).says(`job is unchanged`)
}

func TestARevokedTokenEndsARunAndLeavesItsWork(t *testing.T) {
	m, c := teamOnCluster(t)
	run := m.start("run", m.spec("job", 1, untilReleased))
	run.says(`\| up`)
	id := m.host.start("token", "list").exits(0).says(`^(\w{12}) +tester`)
	m.host.start("token", "revoke", id).exits(0)
	run.exits(3).says(`has been revoked.*SUBSTORM_TOKEN`)
	m.start("status", "job").exits(3)
	c.wantTasks(1, 1)
	if strings.Contains(run.output()+m.server.output(), m.token) {
		t.Error("the token is in an error or a log")
	}
}

func TestATokenGoesInClearOnlyIfToldTo(t *testing.T) {
	m := newTeam(t)
	m.listen("--volume-root", "/site")
	m.env = append(m.env, "HTTP_PROXY="+m.url) // so the server stands in for a host that is not loopback
	m.login(m.token, "http://substorm.invalid").exits(2).says(`--server-cleartext`)
	m.login(m.token, "http://substorm.invalid/", "--server-cleartext").exits(0)
	m.write("pod.yaml", `{apiVersion: batch/v1, kind: Job, metadata: {name: pod}, spec: {template: {spec: {restartPolicy: Never,
  containers: [{name: main, image: "localhost:1/none", volumeMounts: [{name: d, mountPath: /d}]}],
  volumes: [{name: d, persistentVolumeClaim: {claimName: data}}]}}}}`)
	m.start("validate", "pod.yaml", "-o", "json").exits(0).says(`(?s)"role": "tester".*"hostPath": "/site/default/data"`)
	m.start("submit", "pod.yaml").exits(2).says(`the server's own account`)
	m.server.kill()
	m.start("list").exits(3).says(`the server of 'substorm login'`)
}

func TestSIGTERMLetsARequestFinish(t *testing.T) {
	m, _ := teamOnCluster(t)
	body, rest := io.Pipe()
	request, err := http.NewRequest(http.MethodPut, fmt.Sprintf("%s/api/v1/files/%x", m.url, sha256.Sum256([]byte("early late"))), body)
	m.must(err)
	// The body is then read only once the server's handler has asked for it.
	request.Header = http.Header{"Authorization": {"Bearer " + m.token}, "Expect": {"100-continue"}}
	client := http.Client{Transport: &http.Transport{ExpectContinueTimeout: patience}}
	status := make(chan string, 1)
	go func() {
		reply, err := client.Do(request)
		if err != nil {
			status <- err.Error()
			return
		}
		_ = reply.Body.Close()
		status <- reply.Status
	}()
	_, err = io.WriteString(rest, "early")
	m.must(err)
	m.server.signal(syscall.SIGTERM)
	m.until("the server to refuse new connections", func() bool {
		conn, err := net.Dial("tcp", request.Host)
		return err != nil || conn.Close() != nil
	})
	_, err = io.WriteString(rest, " late")
	m.must(err)
	m.must(rest.Close())
	if got := <-status; got != "200 OK" {
		t.Errorf("the upload got %s", got)
	}
	m.server.exits(0)
}

func TestTheAPIAnswersBeforeAndAfterTheClusterDoes(t *testing.T) {
	m := newTeam(t)
	scheduler := localtest.Start(t, local.Config{Open: true})
	m.must(scheduler.SetStage(local.NoLeader))
	m.listen("--cluster", scheduler.URL())
	m.host.start("submit", m.host.spec("job", 1, "echo found")).exits(0)
	m.login(strings.TrimSpace(m.host.start("token", "create", "--user", "root", "--admin").exits(0).output()), m.url).exits(0)
	wait := m.start("wait", "job")
	wait.says(`paused`)
	m.must(scheduler.SetStage(local.Leading))
	wait.exits(0)
	m.start("logs", "job").exits(0).says(`\| found`)
}

// writeCertificate gives the server a new certificate that is its own authority, and the user a copy.
func (m *team) writeCertificate(copyName string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	m.must(err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	m.must(err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	m.must(err)
	m.host.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret})))
	m.host.write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})))
	m.write(copyName, m.host.read("cert.pem"))
}

func TestALoginKeepsItsTokenForOneServerOverTLS(t *testing.T) {
	m := newTeam(t)
	m.writeCertificate("ca.pem")
	m.listen("--listen-cert", "cert.pem", "--listen-key", "key.pem", "--cluster", m.host.cluster("--open").url)
	m.login(m.token, m.url).exits(3).says(`unknown authority.*--server-ca`)
	m.login("wrong", m.url, "--server-ca", "ca.pem").exits(3).says(`the token is unknown`)
	m.login(m.token, m.url, "--server-ca", "ca.pem").exits(0).says(`logged in to https://\S+ as tester`)
	file, _ := filepath.Glob(filepath.Join(m.dir, map[bool]string{false: ".config", true: "Library/*"}[runtime.GOOS == "darwin"], "substorm", "*"))
	if info, err := os.Stat(file[0]); err != nil || info.Mode() != 0o600 {
		t.Errorf("the file of logins is %v: %v", info, err)
	}
	m.start("run", m.spec("job", 1, "echo safe")).exits(0).says(`through https://(?s:.*)\| safe`)
	for _, local := range [][]string{{"--server", "none"}, {"--state-dir", "mine"}, {"--cluster", "embedded"}} {
		m.start(slices.Concat([]string{"status", "job"}, local)...).exits(2).says(`no such .* in /`)
	}

	var sent atomic.Value
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent.Store(r.Header.Get("Authorization"))
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer other.Close()
	if m.start("list", "--server", other.URL).exits(3).says(`substorm login http://`); sent.Load() != "" {
		t.Errorf("another server was sent %q", sent.Load())
	}

	m.writeCertificate("renewed.pem")
	m.start("list").exits(3)
	m.start("list", "--server-ca", "renewed.pem").exits(0).says(`job +Succeeded`)

	m.must(os.Chmod(file[0], 0o644))
	m.start("list").exits(2).says(`chmod 600`)
	m.must(os.Chmod(file[0], 0o600))
	m.start("logout").exits(0)
	m.start("list").exits(0).says(`^no Frameworks .* in /`)
	if _, err := os.Stat(file[0]); err == nil {
		t.Error("the last logout has left the file")
	}
}
