package server_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/dashboard"
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
)

// addLarge stores Ada's run "large", in which all tasks run but the last, which has failed it.
func (r *rig) addLarge(tasks int) {
	ctx := r.Context()
	f := must(r.service.Submit(framework.WithConfinedUser(ctx, ada), workers("large", tasks))).(*spec.Framework)
	session := must(r.store.Open(ctx, "benchmark"))
	must(0, session.Claim(ctx, f.Key()))
	stored, delta := must(r.store.Load(ctx, f.Metadata.UID)).Record, &record.Delta{}
	role := spec.TaskRoleStatus{Name: f.Spec.TaskRoles[0].Name, Counts: spec.TaskCounts{Running: tasks - 1, Failed: 1}}
	for i := range tasks {
		attempt := spec.TaskAttemptStatus{StartTime: time.Now(), RunTime: time.Now(), Host: "agent-1", AuroraTaskID: "ada-devel-large-0-" + f.Metadata.UID}
		role.TaskStatuses = append(role.TaskStatuses, spec.TaskStatus{Index: i, State: spec.StateAttemptRunning, AttemptStatus: attempt})
		delta.Tasks = append(delta.Tasks, record.TaskRef{TaskRole: role.Name, Index: i})
	}
	end := &spec.CompletionStatus{
		Code: 1, Type: spec.CompletionType{Name: spec.TypeFailed}, Exit: &spec.ProcessExit{LogTail: "the last words"},
		Trigger: &spec.Trigger{Message: "it failed", TaskRoleName: role.Name, TaskIndex: tasks - 1},
	}
	role.TaskStatuses[tasks-1].AttemptStatus.CompletionStatus = end
	stored.Framework.Status.AttemptStatus = spec.FrameworkAttemptStatus{TaskRoleStatuses: []spec.TaskRoleStatus{role}, CompletionStatus: end}
	must(0, session.Save(ctx, stored, delta))
}

// BenchmarkDashboard compares pages among 100,000 runs, and of a run of 100,000 tasks, with those at 1,000.
func BenchmarkDashboard(b *testing.B) {
	few, many := onDisk(b, b.TempDir()), onDisk(b, b.TempDir())
	for r, size := range map[*rig]int{few: 1000, many: 100_000} {
		r.fill(size)
		r.addLarge(size)
	}
	for _, c := range []struct {
		name, path, shows string
		user              framework.User
	}{
		{"work", "/", "default/large", ada}, {"work-of-all", "/", "default/large", root}, {"label", "/?label=rare", "job-0", root},
		{"search-in-vain", "/?q=nothing", "Work", root}, {"state-in-vain", "/?state=stopped", "Work", root}, {"whole-name", "/?q=large", "default/large", root},
		{"run", "/runs/default/large", "the last words", ada}, {"later-tasks", "/runs/default/large?role=worker&from=900", "[931]", ada},
		{"task", "/runs/default/large/task?role=worker&index=999", "Logs and files", ada},
	} {
		b.Run(c.name, func(b *testing.B) {
			size := 0
			page := func(r *rig) func() {
				pages, secret := must(dashboard.New(dashboard.Config{Service: r.service})), r.token(c.user)
				return func() {
					ctx, cancel := context.WithCancel(b.Context())
					defer cancel()
					request, reply := httptest.NewRequestWithContext(ctx, http.MethodGet, c.path, nil), httptest.NewRecorder()
					request.Header.Set("Authorization", "Bearer "+secret)
					pages.ServeHTTP(reply, request)
					if size = reply.Body.Len(); reply.Code != http.StatusOK || size > 200_000 || !strings.Contains(reply.Body.String(), c.shows) {
						b.Fatalf("%d, with %d bytes: %s", reply.Code, size, reply.Body)
					}
				}
			}
			var amongFew, amongMany spent
			ofFew, ofMany := page(few), page(many)
			for b.Loop() {
				for range 20 {
					amongFew.on(ofFew)
					amongMany.on(ofMany)
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(size)/1000, "kB")
			b.ReportMetric(amongMany.cpu.Seconds()*1000/float64(20*b.N), "cpu-ms")
			b.ReportMetric(float64(amongMany.cpu)/float64(amongFew.cpu), "cpu/few")
		})
	}
}
