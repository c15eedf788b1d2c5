//go:build unix

package translate_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

// startClient runs a task that needs the role db Running, and that waits only a second for its addresses.
// It is launched when the tasks of db are at these hosts, if there are any.
func startClient(t *testing.T, controller http.HandlerFunc, hosts ...string) *running {
	t.Helper()
	f := frameworkOf(t, spec.Task{Processes: []spec.Process{{Name: "main", Command: spec.Exec("echo", "$(FB_DB_IPS)"), ExpandVariables: true}}})
	f.Spec.TaskRoles = append(f.Spec.TaskRoles, f.Spec.TaskRoles[0])
	f.Spec.TaskRoles[1].Name = "db"
	f.Spec.TaskRoles[0].DependsOn = []spec.Dependency{{Role: "db", State: spec.DependencyRunning}}
	if len(hosts) > 0 {
		db := spec.TaskRoleStatus{Name: "db"}
		for i, host := range hosts {
			attempt := spec.TaskAttemptStatus{Host: host, AuroraStatus: "RUNNING"}
			db.TaskStatuses = append(db.TaskStatuses, spec.TaskStatus{Index: i, State: spec.StateAttemptRunning, AttemptStatus: attempt})
		}
		f.Spec.TaskRoles[1].TaskNumber, f.Status.AttemptStatus.TaskRoleStatuses = new(len(hosts)), []spec.TaskRoleStatus{db}
	}
	job := servedJob(t, f, controller)
	job.Task.Executor.Data = strings.Replace(job.Task.Executor.Data, "_timeout=60", "_timeout=1", 1)
	return startJob(t, job)
}

func TestATaskTakesTheAddressesThatThereAreWhenItHasWaitedEnough(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	r := startClient(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("now") != "worker" {
			answering(http.StatusConflict)(w, r)
			return
		}
		fmt.Fprint(w, "FB_DB_IPS=a,,c\x00\x00\x00note\n\x00")
	}).succeeds()
	r.expect(stdout, "a,,c\n")
	r.expect(".logs/main/0/stderr", "substorm: waiting for addresses: why\nnote\n")
	r.expect(report.ActivityFile, "")
}

func TestATaskHasTheAddressesOfItsLaunchOnlyIfNoControllerAnswers(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	const odd = "b'$(false){{x}}"
	for name, c := range map[string]struct {
		controller http.HandlerFunc
		want       string
	}{
		"it answers":   {func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "FB_DB_IPS=c,d\x00\x00\x00\x00") }, "c,d"},
		"it hangs up":  {hangUp, "a," + odd},
		"it is silent": {func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, "a," + odd},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			needs(t, "timeout")
			startClient(t, c.controller, "a", odd).succeeds().expect(stdout, c.want+"\n")
		})
	}
}

func TestATaskStartsWithoutAddressesIfNoControllerAnswersAndTheyAreTooManyToCarry(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	r := startClient(t, hangUp, slices.Repeat([]string{"agent.example.com"}, 1000)...).succeeds()
	r.expect(stdout, "$(FB_DB_IPS)\n")
	r.await(".logs/main/0/stderr", "starting without the addresses of the task roles in dependsOn: cannot reach the controller at 127.0.0.1")
}
