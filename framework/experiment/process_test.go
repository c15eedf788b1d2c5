//go:build unix

package experiment_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/framework/sqlstore"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

// The variables that make TestASearchSurvivesSIGKILL the process to be killed.
const victimDir, victimCluster = "SUBSTORM_TEST_VICTIM_DIR", "SUBSTORM_TEST_VICTIM_CLUSTER"

// runIn runs a search of real processes on the state in dir. Each trial notes its start there, and the third waits to be let go.
func runIn(ctx context.Context, dir string, access realis.Config) (trials []spec.Trial, err error) {
	state, err := sqlstore.Open(filepath.Join(dir, "state.db"))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, state.Close()) }()
	client, err := realis.New(access)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, client.Close()) }()
	controller, err := framework.New(framework.Config{Client: client, Store: state, PollInterval: 20 * time.Millisecond})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, controller.Close()) }()
	const script = `echo "$1 $KATIB_TRIAL_NAME" >>"$3/starts"; while [ "$1" = 3 ] && [ ! -e "$3/go" ]; do sleep 0.05; done; echo "loss=$2"`
	runner, err := experiment.New(experiment.Config{
		Controller: controller, Algorithms: map[string]experiment.Algorithm{"successor": successor},
		Trial: func(_ *spec.Experiment, t *spec.Trial) (*spec.Framework, error) {
			command := spec.Exec("bash", "-c", script, "trial", strconv.Itoa(t.Number), t.ParameterAssignments[0].Value, dir)
			return &spec.Framework{Spec: spec.FrameworkSpec{TaskRoles: []spec.TaskRole{{Name: "a", Task: spec.Task{Command: command}}}}}, nil
		},
	})
	if err != nil {
		return nil, err
	}
	e := search(1, 4)
	e.Spec.Algorithm.AlgorithmName = "successor"
	if _, err := runner.Run(ctx, e); err != nil {
		return nil, err
	}
	return runner.Trials(ctx, name)
}

func TestASearchSurvivesSIGKILL(t *testing.T) {
	slow.Test(t)
	if dir := os.Getenv(victimDir); dir != "" {
		_, err := runIn(t.Context(), dir, realis.Config{Cluster: os.Getenv(victimCluster), ObserverURL: os.Getenv(victimCluster)})
		t.Fatalf("the victim has outlived its Experiment: %v", err)
	}
	w, dir := &world{T: t}, t.TempDir()
	scheduler := localtest.Start(t, local.Config{Open: true})
	victim := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), victimDir+"="+dir, victimCluster+"="+scheduler.URL())
	victim.Stdout, victim.Stderr = os.Stderr, os.Stderr
	w.must(victim.Start())
	ended := make(chan error, 1)
	go func() { ended <- victim.Wait() }()
	starts := func() []string {
		text, _ := os.ReadFile(filepath.Join(dir, "starts")) // it is not there at first
		return slices.Collect(strings.Lines(string(text)))
	}
	for len(starts()) < 3 {
		select {
		case err := <-ended:
			t.Fatalf("the victim ended by itself: %v", err)
		case <-time.After(10 * time.Millisecond):
		}
	}
	w.must(victim.Process.Kill())
	<-ended
	w.must(os.WriteFile(filepath.Join(dir, "go"), nil, 0o600))

	trials, err := runIn(t.Context(), dir, scheduler.ClientConfig())
	w.must(err)
	var results, once []string
	for _, trial := range trials {
		results, once = append(results, string(trial.Objective)), append(once, fmt.Sprintln(trial.Number, trial.Name))
	}
	if !slices.Equal(results, []string{"1", "2", "4", "8"}) || !slices.Equal(starts(), once) {
		t.Fatalf("the results are %q, and the starts %q", results, starts())
	}
}
