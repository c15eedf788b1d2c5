package docs

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/sqlstore"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/thermos"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// embedded starts a scheduler that, like Aurora by default, wants no credentials, and returns its address.
func embedded(t *testing.T) string {
	t.Helper()
	scheduler, _ := localtest.New(t, local.Config{Open: true})
	return scheduler.ClientConfig().Cluster
}

func TestTheReadmesProgram(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	ctx, cluster := t.Context(), embedded(t)
	client, err := realis.New(realis.Config{Cluster: cluster})
	must(t, err)
	controller, err := framework.New(framework.Config{Client: client})
	must(t, err)
	final, err := controller.Run(ctx, &framework.Framework{
		Metadata: framework.Metadata{Name: "hello"},
		Spec: framework.FrameworkSpec{TaskRoles: []framework.TaskRole{{
			Name: "worker", TaskNumber: new(3),
			Task: framework.Task{Command: framework.Shell(`echo "I am task $FC_TASK_INDEX"`)},
		}}},
	})
	must(t, errors.Join(err, controller.Close(), client.Close()))
	if counts := final.Status.AttemptStatus.TaskRole("worker").Counts; counts.Succeeded != 3 {
		t.Errorf("got %+v", counts)
	}
}

func TestAService(t *testing.T) {
	t.Parallel()
	_, client := localtest.New(t, local.Config{})
	ctx, path, user := t.Context(), filepath.Join(t.TempDir(), "state.db"), framework.User{Name: "ann"}
	roleOf := func(u framework.User) string { return "team-" + u.Name }
	f := &framework.Framework{
		Metadata: framework.Metadata{Name: "hello"},
		Spec:     framework.FrameworkSpec{TaskRoles: []framework.TaskRole{{Name: "a", Task: framework.Task{Command: framework.Shell("true")}}}},
	}

	store, err := sqlstore.Open(path)
	must(t, err)
	controller, err := framework.New(framework.Config{
		Client: client,
		Store:  store,
		OnSubmit: func(_ context.Context, user framework.User, f *framework.Framework) error {
			f.Spec.Aurora.Role = roleOf(user)
			return nil
		},
	})
	must(t, err)
	served := make(chan error, 1)
	go func() { served <- controller.Serve(ctx) }()
	stored, err := controller.Submit(framework.WithUser(ctx, user), f)
	must(t, err)

	final, err := controller.Wait(ctx, framework.Ref(stored))
	must(t, errors.Join(err, controller.Close()))
	if err := <-served; final.Spec.Aurora.Role != "team-ann" || !errors.Is(err, framework.ErrClosed) {
		t.Errorf("it ran as %q, and Serve returned %v", final.Spec.Aurora.Role, err)
	}
	must(t, store.Close())
}

func TestTheClientsFirstJob(t *testing.T) {
	t.Parallel()
	ctx, cluster := t.Context(), embedded(t)
	client, err := realis.New(realis.Config{Cluster: cluster})
	must(t, err)
	task, err := realis.TaskConfig{
		Resources: realis.Resources{CPU: 0.5, RAMMB: 256, DiskMB: 512},
	}.WithThermos(thermos.Executor{Task: thermos.Task{
		Processes: []thermos.Process{{Name: "main", Cmdline: "echo hello"}},
	}})
	must(t, err)
	job := realis.Job{Key: realis.JobKey{Role: "www-data", Environment: "devel", Name: "hello"}, Instances: 2, Task: task}
	err = client.CreateJob(ctx, job)
	must(t, err)
	tasks, err := client.WaitInstances(ctx, job.Key, job.Instances, realis.StatusFinished)
	must(t, errors.Join(err, client.Close()))
	if len(tasks) != 2 {
		t.Errorf("got %v", tasks)
	}
}

func TestBothWaysToStartTheEmbeddedScheduler(t *testing.T) {
	t.Parallel()
	scheduler, err := local.Start(local.Config{})
	must(t, err)
	client, err := realis.New(scheduler.ClientConfig())
	must(t, err)
	_, err = client.Tasks(t.Context(), realis.Query{Role: "a"})
	must(t, errors.Join(err, client.Close(), scheduler.Close()))
	{
		scheduler, client := localtest.New(t, local.Config{})
		_, err = client.Tasks(t.Context(), realis.Query{Role: "a"})
		if err != nil || len(scheduler.Calls()) == 0 {
			t.Errorf("got %v after the calls %v", err, scheduler.Calls())
		}
	}
}

func TestQuotedTextIsNoTemplate(t *testing.T) {
	cmdline := "docker inspect -f " + thermos.Quote("{{.State}}") + " web-" + thermos.InstanceRef
	if strings.Count(cmdline, "{{") != 1 || !strings.Contains(cmdline, thermos.InstanceRef) {
		t.Errorf("got %s", cmdline)
	}
}
