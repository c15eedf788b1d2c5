package local_test

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/internal/testkit/strangertest"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

func hostPort(url string) string { return strings.TrimPrefix(url, "http://") }

func TestByDefaultAnotherUserIsRefusedEverywhere(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	for _, listen := range []string{"127.0.0.1:0", "[::1]:0"} {
		t.Run(listen, func(t *testing.T) {
			probe, err := net.Listen("tcp", listen)
			if err != nil {
				t.Skip(err)
			}
			check(t, probe.Close())
			r := newRig(t, local.Config{Listen: listen, Simulate: true})
			id := r.activeTask(r.create(newJob("a", 1)), 0)
			for _, address := range []string{r.URL(), must(r.AddStandby())} {
				for _, path := range []string{"/api", "/apibeta/getJobs", "/health", "/offers", "/j/task/" + id, "/download/" + id + "/a"} {
					status, reply := strangertest.Get(t, hostPort(address), path, "Authorization: Basic b3duZXI6Z3Vlc3M=")
					if status != http.StatusForbidden || !strings.Contains(reply, "only the Unix user who started it") {
						t.Errorf("%s%s: %s", address, path, reply)
					}
				}
			}
		})
	}
}

func TestAnotherUsersClientIsToldWhyItIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, local.Config{Simulate: true})
	_, reply := strangertest.Get(t, hostPort(r.URL()), "/api")
	replay := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, page, _ := strings.Cut(reply, "\r\n\r\n")
		http.Error(w, page, http.StatusForbidden)
	}))
	defer replay.Close()
	client := must(realis.New(realis.Config{Cluster: replay.URL}))
	_, err := client.Leader(r.ctx)
	failsWith(t, err, "embedded scheduler that serves only the Unix user who started it")
	check(t, client.Close())
}

func TestTheOwnerNeedsOnlyTheURL(t *testing.T) {
	t.Parallel()
	r := newRig(t, local.Config{Simulate: true})
	// A program that was written for a cluster sends that cluster's credentials.
	for name, config := range map[string]realis.Config{"plain": {}, "foreign": {Username: "aurora", Password: realis.NewSecret("secret")}} {
		config.Cluster = r.URL()
		client := must(realis.New(config))
		check(t, client.CreateJob(r.ctx, newJob(name, 1)))
		check(t, client.Close())
	}
	status, _ := r.request(http.MethodPost, "/apibeta/snapshot", "")
	equal(t, status, http.StatusOK)
}

func TestAnOpenSchedulerServesAnotherUser(t *testing.T) {
	t.Parallel()
	r := newRig(t, local.Config{Simulate: true, Open: true})
	status, _ := strangertest.Get(t, hostPort(r.URL()), "/offers")
	equal(t, status, http.StatusOK)
}

func TestWithUsersAnotherUserNeedsAnAccountEvenToRead(t *testing.T) {
	t.Parallel()
	r := newRig(t, local.Config{Simulate: true, Users: []local.User{{Name: "root", Password: "secret"}}})
	status, _ := r.request(http.MethodGet, "/offers", "")
	equal(t, status, http.StatusOK)
	anonymous := must(realis.New(realis.Config{Cluster: r.URL()}))
	equal(t, errors.Is(anonymous.CreateJob(r.ctx, newJob("a", 1)), realis.ErrAuth), true)
	check(t, anonymous.Close())

	for credentials, want := range map[string]int{"": 401, "Basic cm9vdDpndWVzcw==": 401, "Basic cm9vdDpzZWNyZXQ=": 200} {
		status, _ := strangertest.Get(t, hostPort(r.URL()), "/offers", "Authorization: "+credentials)
		equal(t, status, want)
	}
}

func TestSandboxesAreClosedInAWorkDirectoryThatIsNot(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "tasks"), 0o755))
	r := newRig(t, local.Config{WorkDir: dir})
	task := must(r.client.WaitEnded(r.ctx, r.create(shellJob("a", 1, "true")).Key.Query()))[0]
	equal(t, must(os.Stat(filepath.Join(dir, "tasks", task.ID))).Mode().Perm(), 0o700)
}
