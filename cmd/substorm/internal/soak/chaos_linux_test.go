package soak

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

var chaosFor = flag.Duration("chaos", 0, "how long to strike three replicas with faults; 0 skips the test")

// work is a file in testdata/chaos, with the exit status of waiting for it, and the runs that it leaves in the trace.
type work struct {
	name string
	// lanes is how many users run it, each again and again.
	lanes int
	exit  int
	runs  []string
}

// A run is written as TASKROLE[INDEX]@ATTEMPT.TASKATTEMPT.
var chaosWork = []work{
	{"retried", 2, 0, strings.Fields("flaky[0]@0.0 flaky[0]@0.1 flaky[0]@0.2 flaky[1]@0.0 flaky[1]@0.1 flaky[1]@0.2")},
	{"failing", 2, 1, strings.Fields("fails[0]@0.0 fails[0]@1.0")},
	{"gang", 3, 0, strings.Fields("peer[0]@0.0 peer[1]@0.0 peer[2]@0.0 peer[0]@1.0 peer[1]@1.0 peer[2]@1.0")},
	{"pipeline", 2, 0, strings.Fields("first[0]@0.0 second[0]@0.0 third[0]@0.0")},
	{"queued", 5, 0, strings.Fields("queued[0]@0.0")},
}

// queueMax is how many of the work "queued" fit under the max in testdata/chaos/queues.yaml.
const queueMax = 2

// verdict is the status that a user saw when work had ended.
type verdict struct {
	work
	namespace, status string
}

func TestChaos(t *testing.T) {
	if *chaosFor <= 0 {
		t.Skip("it needs -chaos DURATION, and PostgreSQL's programs")
	}
	f := newFleet(t)
	t.Cleanup(func() {
		trace, _ := os.ReadFile(f.path("trace")) // There is none if no task ran.
		f.must(os.WriteFile(filepath.Join(t.ArtifactDir(), "trace"), trace, 0o600))
	})
	f.must(f.submit("clock", "schedule"))
	f.awaitCalm()

	ctx, enough := context.WithCancel(t.Context())
	var users sync.WaitGroup
	t.Cleanup(users.Wait)
	defer enough()
	var lanes []work
	for _, w := range chaosWork {
		lanes = append(lanes, slices.Repeat([]work{w}, w.lanes)...)
	}
	seen := make([][]verdict, len(lanes))
	for i, w := range lanes {
		users.Go(func() { seen[i] = f.repeat(ctx, w, i) })
	}
	f.strike()
	enough()
	users.Wait()

	f.awaitCalm()
	_, err := f.ask("clock", "stop", "schedule")
	f.must(err)
	verdicts := slices.Concat(seen...)
	f.checkVerdicts(verdicts)
	f.checkTrace(verdicts)
	for _, r := range f.replicas {
		if strings.Contains(r.log(), f.password) {
			t.Errorf("replica %s has logged the password", r.name)
		}
	}
}

// strike has the faults in their order, and then shuffled, with a few seconds of work before each.
func (f *fleet) strike() {
	faults, times := slices.Clone(fleetFaults), map[string][]time.Duration{}
	for n, end := 0, time.Now().Add(*chaosFor); n < fewestFaults || time.Now().Before(end); n++ {
		if n > 0 && n%len(faults) == 0 {
			rand.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		}
		pause(f.Context(), time.Second+rand.N(3*time.Second))
		fault, leader := faults[n%len(faults)], f.awaitCalm()
		f.Logf("%s: %s, with %s leading", time.Now().Format(time.TimeOnly), fault.name, leader.name)
		took := fault.strike(f, leader).Round(10 * time.Millisecond)
		if times[fault.name] = append(times[fault.name], took); took > fault.limit {
			f.Errorf("the takeover took %v, and may take %v", took, fault.limit)
		}
	}
	for _, fault := range fleetFaults {
		if took := times[fault.name]; fault.limit > 0 {
			f.Logf("%d times %s, with takeovers after %v", len(took), fault.name, took)
		} else {
			f.Logf("%d times %s", len(took), fault.name)
		}
	}
}

// repeat runs work again and again, each time in a new namespace, until ctx ends.
func (f *fleet) repeat(ctx context.Context, w work, lane int) (seen []verdict) {
	for n := 0; ctx.Err() == nil; n++ {
		v := verdict{work: w, namespace: fmt.Sprintf("lane%d-%d", lane, n)}
		err := steps(
			func() error { return f.submit(v.namespace, w.name) },
			func() error { return f.await(v) },
			func() (err error) { v.status, err = f.status(v); return err },
		)
		if err != nil {
			f.Errorf("%s/%s: %v", v.namespace, w.name, err)
			break
		}
		seen = append(seen, v)
		pause(ctx, rand.N(5*time.Second))
	}
	return seen
}

// exitUnreachable is the exit status of a command that got no answer.
const exitUnreachable = 3

func exitStatus(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return 0
}

// ask runs a user's command through the balancer, and repeats it while it gets no answer.
func (f *fleet) ask(namespace string, args ...string) (out string, err error) {
	gaveUp := until(func() error {
		if out, err = f.run(f.asUser, append(args, "--namespace", namespace)...); exitStatus(err) == exitUnreachable {
			return err
		}
		return nil
	})
	return out, errors.Join(err, gaveUp)
}

func (f *fleet) submit(namespace, name string) error {
	_, err := f.ask(namespace, "submit", name+".yaml", "--request-key", namespace, "--env", "SITE="+f.dir)
	return err
}

func (f *fleet) await(v verdict) error {
	if _, err := f.ask(v.namespace, "wait", v.name); exitStatus(err) != v.exit {
		return errors.Join(fmt.Errorf("wait should exit with %d", v.exit), err)
	}
	return nil
}

func (f *fleet) status(v verdict) (string, error) {
	out, err := f.ask(v.namespace, "status", v.name, "-o", "json")
	if err != nil {
		return "", err
	}
	var object struct{ Status json.RawMessage }
	if err := json.Unmarshal([]byte(out), &object); err != nil || object.Status == nil {
		return "", errors.Join(fmt.Errorf("there is no status in %s", out), err)
	}
	return string(object.Status), nil
}

func (f *fleet) checkVerdicts(verdicts []verdict) {
	counts := map[string]int{}
	var readers sync.WaitGroup
	for some := range slices.Chunk(verdicts, len(verdicts)/4+1) {
		readers.Go(func() {
			for _, v := range some {
				if now, err := f.status(v); err != nil || now != v.status {
					f.Errorf("%s/%s ended with %s, and now has %s (%v)", v.namespace, v.name, v.status, now, err)
				}
			}
		})
	}
	readers.Wait()
	for _, v := range verdicts {
		counts[v.name]++
	}
	f.Logf("%d verdicts were read again: %v", len(verdicts), counts)
}

// checkTrace reads what testdata/chaos/task.sh wrote. Its lines are in the order of the events.
func (f *fleet) checkTrace(verdicts []verdict) {
	runs := map[string][]string{}
	var started, inQueue, mostInQueue int
	for line := range strings.Lines(f.read("trace")) {
		var event, namespace, run string
		_, err := fmt.Sscan(line, &event, &namespace, &run)
		f.must(err)
		change := -1
		if event == "start" {
			runs[namespace], change = append(runs[namespace], run), 1
			started++
		}
		if strings.HasPrefix(run, "queued") {
			inQueue += change
			mostInQueue = max(mostInQueue, inQueue)
		}
	}
	for _, v := range verdicts {
		got := runs[v.namespace]
		isInOrder := v.name != "pipeline" || slices.Equal(got, v.runs)
		if !isInOrder || !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(v.runs))) {
			f.Errorf("%s/%s ran %v, want %v", v.namespace, v.name, got, v.runs)
		}
	}
	firings := map[string]int{}
	for _, due := range runs["clock"] {
		firings[due]++
	}
	if len(firings) < fewestFaults || slices.Max(slices.Collect(maps.Values(firings))) > 1 {
		f.Errorf("the Schedule should have fired often, and once for each due time: %v", firings)
	}
	if mostInQueue != queueMax {
		f.Errorf("the queue ran up to %d at once, and its max is %d", mostInQueue, queueMax)
	}
	f.Logf("%d attempts ran, %d of them for due times; the queue ran up to %d at once", started, len(firings), mostInQueue)
}
