package cli_test

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/clustertest"
	"github.com/substorm-dev/substorm/realis"
)

// The scripts touch only jobs whose names start with $NAME, so the cluster may be in use.
func TestClusterRunsPlainJobs(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	on := clustertest.Connect(t, local.Config{Open: true})
	testscript.Run(t, testscript.Params{
		Dir: "testdata/aurora", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			name := "plain-" + strings.ToLower(rand.Text()[:8])
			env.Vars = append(env.Vars, environment(env.WorkDir)...)
			env.Vars = append(env.Vars, "SUBSTORM_CLUSTER="+on.Config.Cluster, "SUBSTORM_ROLE="+on.Role, "SUBSTORM_ENVIRONMENT="+on.Environment,
				"NAME="+name, "KEY="+on.Role+"/"+on.Environment+"/"+name, "WATCH=0s")
			if clustertest.IsReal() {
				env.Vars = append(env.Vars, "WATCH=5s", "SUBSTORM_POLL_INTERVAL=500ms")
				for _, name := range []string{"USERNAME", "PASSWORD", "TLS_CA", "TLS_CERT", "TLS_KEY", "OBSERVER_PORT"} {
					env.Setenv("SUBSTORM_"+name, os.Getenv("SUBSTORM_"+name))
				}
			}
			env.Defer(func() {
				if err := removeJobs(on, name); err != nil {
					t.Error(err)
				}
			})
			return nil
		},
		Condition: func(name string) (bool, error) {
			return map[string]bool{
				"real": clustertest.IsReal(), "zk": strings.HasPrefix(on.Config.Cluster, "zk://"),
				"administrator": !clustertest.IsReal() || os.Getenv("SUBSTORM_TEST_ADMINISTRATOR") == "1",
			}[name], nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "eventually": eventually, "objects": objects, "fill": fill},
	})
}

func removeJobs(on clustertest.Cluster, prefix string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	jobs, err := on.Client.Jobs(ctx, on.Role)
	for _, job := range jobs {
		if !strings.HasPrefix(job.Key.Name, prefix) {
			continue
		}
		updates, listErr := on.Client.Updates(ctx, realis.UpdateQuery{Job: job.Key, Statuses: realis.ActiveUpdateStatuses()})
		for _, u := range updates {
			err = errors.Join(err, on.Client.AbortUpdate(ctx, u.Key, "the test is over"))
		}
		_, killErr := on.Client.KillJob(ctx, job.Key, "the test is over")
		err = errors.Join(err, listErr, killErr, on.Client.DescheduleCron(ctx, job.Key))
	}
	return err
}

// fill TEMPLATE FILE [NAME=VALUE...] writes a file in which each ${NAME} has that value, or else its variable's.
func fill(ts *testscript.TestScript, _ bool, args []string) {
	text := os.Expand(ts.ReadFile(args[0]), func(name string) string {
		for _, setting := range args[2:] {
			if value, found := strings.CutPrefix(setting, name+"="); found {
				return value
			}
		}
		return ts.Getenv(name)
	})
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(text), 0o600))
}
