package cli_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	neturl "net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/internal/testkit/zktest"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

// serves waits until a URL answers with a status and with each of some lines.
func (m *machine) serves(url string, status int, lines ...string) {
	m.Helper()
	m.until(url+" to give "+strings.Join(lines, ", "), func() bool {
		reply, err := http.Get(url)
		m.must(err)
		body, err := io.ReadAll(reply.Body)
		m.must(err)
		m.must(reply.Body.Close())
		for _, line := range lines {
			if !strings.Contains("\n"+string(body), "\n"+line+"\n") {
				return false
			}
		}
		return reply.StatusCode == status
	})
}

func (m *machine) serve(args ...string) (p *process, url string) {
	m.Helper()
	p = m.start(append([]string{"serve", "--metrics-listen", "127.0.0.1:0", "--log-format", "json"}, args...)...)
	return p, p.says(`"url":"([^"]+)"`)
}

func TestASecondServeTakesOver(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	c := m.cluster()
	first, firstURL := m.serve("--cluster", c.url)
	m.serves(firstURL+"/readyz", http.StatusOK, "serving")
	second, secondURL := m.serve("--cluster", c.url)
	m.serves(secondURL+"/healthz", http.StatusOK, "standby")
	m.serves(secondURL+"/readyz", http.StatusServiceUnavailable, "standby")

	m.start("submit", m.spec("job", 2, untilReleased)).exits(0)
	m.serves(firstURL+"/metrics", http.StatusOK, "substorm_serving 1", `substorm_frameworks{state="Running"} 1`,
		`substorm_tasks{state="running"} 2`, `substorm_writes_total{kind="launch"} 1`)
	first.signal(syscall.SIGTERM)
	first.exits(0)
	for line := range strings.Lines(first.output()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("the log has a line that is not JSON: %s", line)
		}
	}
	m.serves(secondURL+"/readyz", http.StatusOK, "serving")
	c.wantTasks(2, 2)

	m.write("release", "")
	m.start("wait", "job").exits(0)
	m.serves(secondURL+"/metrics", http.StatusOK, `substorm_task_attempts_total{outcome="succeeded"} 2`, `substorm_writes_total{kind="launch"} 0`)
	second.signal(syscall.SIGTERM)
	second.exits(0)
	c.wantTasks(2, 0)
}

func TestServeReportsWhatItCanNeverRun(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	serve, url := m.serve("--cpus", "0.3")
	m.start("submit", m.spec("job", 1, "true")).exits(0)
	serve.says(`can never run this Framework.*default/job.*resources.cpu`)
	m.serves(url+"/metrics", http.StatusOK, "substorm_frameworks_unplaceable 1")
	m.start("wait", "job").says(`not placed: Insufficient: CPU`)
}

func TestAnOutageOnlyPausesARun(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	scheduler, client := localtest.New(t, local.Config{Open: true})
	run := m.start("run", m.spec("job", 1, untilReleased), "--cluster", scheduler.URL())
	run.says(`w: 1 running`)
	tasks, err := client.Tasks(t.Context(), realis.Query{Role: "tester"})
	m.must(err)
	m.must(scheduler.SetTaskStatus(tasks[0].ID, realis.StatusPartitioned, ""))
	run.says(`w\[0\] on \S+: PARTITIONED`)
	m.must(scheduler.SetTaskStatus(tasks[0].ID, realis.StatusRunning, ""))

	m.must(scheduler.SetStage(local.NoLeader))
	run.says(`paused until this passes`)
	m.start("status", "job").exits(0).says(`Why it is waiting:\n  paused`)
	m.write("release", "")
	m.must(scheduler.SetStage(local.Leading))
	run.exits(0)
}

func TestSimulatedAgentsKeepStatusShort(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	c := m.cluster("--simulate", "--agents", "2", "--cpus", "35")
	run := m.start("run", m.spec("job", 300, untilReleased), "--cluster", c.url, "--show-output", "0", "--poll-interval", "100ms")
	run.says(`w: 100 pending, 200 running`)
	m.until("every pending task to have its reason", func() bool {
		status := m.start("status", "job").exits(0).output()
		return strings.Contains(status, " and 99 more: not placed: Insufficient: CPU") && strings.Count(status, "\n") < 20
	})
	m.start("status", "job", "--tasks").exits(0).says(`(?s)RUNNING +agent-1 .*w\[299\]`)
	run.signal(syscall.SIGINT)
	run.exits(130)
	if len(m.words("starts")) > 0 || strings.Count(run.output(), "\n") > 50 {
		t.Error("a simulated task ran a process, or run said too much")
	}
}

func TestTheSandboxesOfSimulatedAgentsAreReadFromTheirScheduler(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	m := withStandIns(t, func(_ context.Context, c local.Command) int {
		if c.Process == "main" {
			_, _ = io.WriteString(c.Stdout, "hello\n")
		}
		return 0
	})
	m.start("run", m.spec("job", 1, "true"), "--show-output", "0", "--poll-interval", "60ms").exits(0)
	m.start("logs", "job").exits(0).says(`^w\[0\] \| hello$`)
}

func TestLocalWithCredentialsAnnouncesItself(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	address := "zk://" + zktest.Start(t).Addr() + "/test/scheduler"
	m.write("password", "s3cret\r\n")
	credentials := []string{"--username", "ann", "--password-file", "password"}
	if c := m.cluster(append(credentials, "--announce", address)...); strings.Contains(c.output(), "is open") {
		t.Error("a scheduler with credentials says that it is open")
	}
	run := []string{"run", m.spec("job", 1, "echo found"), "--cluster", address}
	m.start(run...).exits(3).says(`does not let this user`)
	m.start(append(run, credentials...)...).exits(0).says(`\| found`)
}

func TestServeKeepsItsQueuesWhenTheirFileGoesBad(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	m.write("queues.yaml", `partitions: [{queues: [{name: root, submitacl: "*", properties: {aurora.roles: "*"}, queues: [{name: a, resources: {max: {vcore: 8}}}]}]}]`)
	serve, url := m.serve("--queues", "queues.yaml")
	m.serves(url+"/metrics", http.StatusOK, "substorm_queue_file_up 1", `substorm_queue_resources{kind="max",queue="root.a",resource="vcore"} 8`)
	m.write("queues.yaml", "partitions: [{queus: []}]")
	serve.says("the queues stay as they were")
	m.start("submit", "--queue", "a", m.spec("job", 1, untilReleased)).exits(0)
	m.serves(url+"/metrics", http.StatusOK, "substorm_queue_file_up 0", `substorm_queue_frameworks{queue="root.a",state="running"} 1`)
	m.start("stop", "job").exits(0)
	serve.signal(syscall.SIGTERM)
	serve.exits(0)
}

func (m *machine) page(url string) string {
	m.Helper()
	reply, err := http.Get(url)
	m.must(err)
	body, err := io.ReadAll(reply.Body)
	m.must(errors.Join(err, reply.Body.Close()))
	return string(body)
}

func TestAServeWhoseStateIsRemovedSaysSo(t *testing.T) {
	m := newMachine(t)
	_, url := m.serve()
	m.serves(url+"/readyz", http.StatusOK, "serving")
	m.must(os.RemoveAll(filepath.Join(m.dir, "state")))
	m.start("submit", m.spec("job", 1, "true")).exits(0).says(`no live controller`)
	m.serves(url+"/readyz", http.StatusServiceUnavailable)
	if ready := m.page(url + "/readyz"); strings.Count(ready, "removed or replaced") != 1 {
		t.Errorf("/readyz does not give the cause once: %s", ready)
	}
	m.serves(url+"/metrics", http.StatusOK, "substorm_store_up 0")
	if made := regexp.MustCompile(`(?m)^substorm_(frameworks\{|frameworks_paused|frameworks_unplaceable|tasks|experiments).*`).FindString(m.page(url + "/metrics")); made != "" {
		t.Errorf("with no store to read, there is the series %s", made)
	}
}

func TestAServeThatStartsBeforeItsLocalSchedulerFindsIt(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	scheduler := localtest.Start(t, local.Config{})
	m.must(scheduler.SetStage(local.NoLeader))
	_, url := m.serve("--cluster", scheduler.URL())
	m.serves(url+"/metrics", http.StatusOK, "substorm_serving 1", "substorm_cluster_up 0")
	m.serves(url+"/readyz", http.StatusServiceUnavailable, "serving")
	m.serves(url+"/healthz", http.StatusOK)
	m.start("submit", m.spec("job", 1, `[ -d "$SUBSTORM_SHARED_DIR" ] || exit 210`)).exits(0)

	m.must(scheduler.SetStage(local.Leading))
	m.start("wait", "job").exits(0)
	m.serves(url+"/readyz", http.StatusOK, "serving")
}

func TestAServeWhoseCredentialsAreRefusedIsNotReady(t *testing.T) {
	m := newMachine(t)
	scheduler, err := neturl.Parse(localtest.Start(t, local.Config{}).URL())
	m.must(err)
	// Like Aurora, this answers reads whatever the credentials.
	proxy := httptest.NewServer(denying("Cron", http.StatusUnauthorized, httputil.NewSingleHostReverseProxy(scheduler)))
	t.Cleanup(proxy.Close)
	serve, url := m.serve("--cluster", proxy.URL)
	serve.says(`"msg":"serving"`)
	m.until("/readyz to give the cause", func() bool { return strings.Contains(m.page(url+"/readyz"), "refuses the credentials") })
	m.serves(url+"/readyz", http.StatusServiceUnavailable)
}

func TestAnOutsideKillIsToldOnOneLine(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	c := m.cluster()
	run := m.start("run", m.spec("job", 1, untilReleased), "--cluster", c.url)
	run.says(`\| up`)
	_, err := c.client.KillJob(t.Context(), c.tasks()[0].Job, "making\nroom")
	m.must(err)
	run.says(`code -101.*retrying.*Killed by \S+ making room`)
}

func TestServeRefusesADatabaseWithADamagedPage(t *testing.T) {
	m := newMachine(t)
	const pageSize = 4096
	m.write("data", strings.Repeat("@", 20*pageSize))
	m.start("submit", m.spec("job", 1, "true"), "--file", "data").exits(0)
	database := []byte(m.read("state/state.db"))
	page := bytes.Index(database, bytes.Repeat([]byte("@"), pageSize-4)) / pageSize * pageSize
	copy(database[page:], "\xff\xff\xff\xff") // the number of the file's next page
	m.write("state/state.db", string(database))
	m.start("list").exits(0)
	m.start("serve").exits(3).says(`checking the state: .*damaged`)
}
