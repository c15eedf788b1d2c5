package experiment_test

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment"
	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/framework/sqlstore"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/realis"
)

var thorough = flag.Bool("thorough", false, "strike at reads as well as writes, in every way, serving or not, and on SQLite")

// fault is what happens at one call to the store.
type fault struct {
	// takesEffect has the call made before it fails. kills makes it the last of its process.
	takesEffect, kills bool
}

var errStruck = fmt.Errorf("%w: struck by the test", store.ErrUnavailable)

// mortal is one process's way to the store and the scheduler.
type mortal struct {
	rows.DB
	network http.RoundTripper
	fault

	mu        sync.Mutex
	countdown int
	dead      bool
}

func (m *mortal) state() (struck, dead bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.countdown < 0, m.dead
}

func (m *mortal) call(call func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.dead {
		return errStruck
	}
	if m.countdown--; m.countdown != -1 {
		return call()
	}
	if m.dead = m.kills; m.takesEffect {
		_ = call() // whose outcome the caller never learns
	}
	return errStruck
}

// read is no more than a moment between two writes, so it is struck only on request.
func (m *mortal) read() error {
	if *thorough {
		return m.call(func() error { return nil })
	}
	return nil
}

func (m *mortal) RoundTrip(r *http.Request) (*http.Response, error) {
	if _, dead := m.state(); dead {
		return nil, errStruck
	}
	return m.network.RoundTrip(r)
}

func (m *mortal) Write(ctx context.Context, d rows.Durability, body func(rows.Tx) error) error {
	return m.call(func() error { return m.DB.Write(ctx, d, body) })
}

func (m *mortal) Read(ctx context.Context, body func(rows.Tx) error) error {
	if err := m.read(); err != nil {
		return err
	}
	return m.DB.Read(ctx, body)
}

// successor goes by all earlier results, so a search that forgets or repeats one takes another path.
func successor(_ context.Context, r experiment.Request) (assignments, error) {
	x := 1.0
	for _, t := range r.Results {
		loss, _ := t.Objective.Float()
		x += loss
	}
	return assignments{{Name: "x", Value: fmt.Sprint(x)}}, nil
}

func TestNoTrialIsLostOrRepeatedWhicheverCallToTheStoreFails(t *testing.T) {
	slow.Test(t)
	faults, modes := []fault{{takesEffect: true, kills: true}, {takesEffect: true}}, []bool{false}
	if *thorough {
		faults, modes = append(faults, fault{kills: true}, fault{}), append(modes, true)
	}
	for _, f := range faults {
		for _, serving := range modes {
			calls := 0
			for struck := true; struck && !t.Failed(); calls++ {
				simulate(t, func(w *world) { struck = w.strike(&mortal{fault: f, countdown: calls}, serving) })
			}
			if t.Logf("%+v, serving %v: %d runs", f, serving, calls); calls < 20 {
				t.Fatal("that is too few")
			}
		}
	}
}

// strike runs an Experiment through a mortal process, and then if need be through a second. It reports whether the fault came.
func (w *world) strike(m *mortal, serving bool) bool {
	if *thorough {
		durable, err := sqlstore.Open(filepath.Join(w.TempDir(), "state.db"))
		w.must(err)
		w.Cleanup(func() { w.must(durable.Close()) })
		w.config.Store = durable
	}
	w.trial = oneTask(func(f *spec.Framework) { f.Spec.RunPolicy.TTLSecondsAfterFinished = new(0) })
	e := w.own(1, 2, successor)
	m.DB, m.network = store.Unwrap(w.config.Store).DB(), &w.observer
	config, access := w.config, w.scheduler.ClientConfig()
	access.Transport, access.ObserverURL = m, ""
	var err error
	config.Store = store.Wrap(store.New(m))
	config.Client, err = realis.New(access)
	w.must(err)
	runner, controller := w.runner(config)

	begun, replaced := false, false
	for deadline := time.Now().Add(5 * time.Minute); ; w.pass(time.Second) {
		if _, dead := m.state(); dead && !replaced {
			w.must(errors.Join(runner.Close(), controller.Close()))
			runner, begun, replaced = w.Runner, false, true
		}
		if !begun && serving {
			if _, err = runner.Submit(w.ctx, e); err == nil {
				w.serve(runner)
			}
		} else if !begun {
			_, err = runner.Start(w.ctx, e)
		}
		if begun = err == nil; !begun {
			w.wantError(err, errStruck)
			continue
		}
		if w.get().Status.Finished() || time.Now().After(deadline) {
			break
		}
		w.playTasks()
	}
	w.want("Succeeded MaxTrialsReached best 1", "Succeeded=1 Succeeded=2")
	w.wantAurora(2, 0)
	struck, _ := m.state()
	return struck
}

// playTasks has each running trial report its x as its loss, and succeed.
func (w *world) playTasks() {
	for _, task := range w.auroraTasks(realis.StatusRunning) {
		for _, t := range w.trials() {
			if strings.Contains(task.ID, t.Name) {
				w.print(task.ID, t.ParameterAssignments[0].Value)
			}
		}
		w.must(w.scheduler.SetTaskStatus(task.ID, realis.StatusFinished, "Task finished."))
	}
}

func TestAnAlgorithmLearnsFromATrialThatWasRunAgain(t *testing.T) {
	simulate(t, func(w *world) {
		e := w.own(1, 3, successor)
		w.start(e)
		w.succeed(1, "1")
		w.must(w.Stop(w.ctx, name))
		w.settle()
		w.start(e)
		w.succeed(2, "5")
		w.wantText(w.nth(3).ParameterAssignments[0].Value, "7")
	})
}

// tally counts the reads of Frameworks.
type tally struct {
	rows.DB
	reads atomic.Int64
}

func (c *tally) Unmarshal(data []byte, into any) error {
	if strings.Contains(string(data), `"taskRoles"`) {
		c.reads.Add(1)
	}
	return c.DB.Unmarshal(data, into)
}

func TestTrialsThatDoNotChangeAreNotRead(t *testing.T) {
	slow.Test(t)
	const trials = 12
	simulate(t, func(w *world) {
		counted := &tally{DB: rows.NewMemory()}
		w.config.Store = store.Wrap(store.New(counted))
		w.restart()
		w.start(search(trials, trials))
		w.pass(time.Minute)
		before := counted.reads.Load()
		w.pass(time.Minute)
		if reads := counted.reads.Load() - before; reads > 0 || w.get().Status.TrialsRunning != trials {
			w.Fatalf("a quiet minute took %d reads of %d trials", reads, w.get().Status.TrialsRunning)
		}
	})
}

func TestADamagedExperimentHoldsUpNoOtherAndCanBeDeleted(t *testing.T) {
	simulate(t, func(w *world) {
		path := filepath.Join(w.TempDir(), "state.db")
		durable, err := sqlstore.Open(path)
		w.must(err)
		db, err := sql.Open("sqlite", path)
		w.must(err)
		w.Cleanup(func() { w.must(errors.Join(db.Close(), durable.Close())) })
		w.config.Store = durable
		w.restart()
		damaged := search(1, 1)
		damaged.Metadata.Name = "damaged"
		w.submit(damaged)
		_, err = db.Exec(`UPDATE rows SET data = x'00' WHERE section = ?`, store.SubmittedRow)
		w.must(err)

		w.serve(w.Runner)
		w.submit(search(1, 1))
		w.succeed(1, "1")
		w.want("Succeeded MaxTrialsReached best 1", "Succeeded=1")
		list, err := w.List(w.ctx, "")
		w.wantError(err, framework.ErrStoreUnavailable)
		w.wantText(fmt.Sprint(len(list), " and ", err), "1 and the record of default/damaged")
		w.must(w.Delete(w.ctx, "damaged"))
		_, err = w.List(w.ctx, "")
		w.must(err)

		// So can a trial's Framework.
		w.trial = oneTask(func(f *spec.Framework) { f.Spec.ExecutionType = spec.ExecutionCreate })
		w.restart()
		w.start(search(1, 2))
		w.restart()
		_, err = db.Exec(`UPDATE rows SET data = x'00' WHERE section = ? AND object = (SELECT max(id) FROM heads)`, store.SubmittedRow)
		w.must(err)
		w.must(w.Adopt(w.ctx, name))
		w.settle()
		w.wantText(w.get().Status.Paused, w.nth(2).Name)
		w.must(w.controller.Delete(w.ctx, w.nth(2).Name))
		w.settle()
		w.want("Succeeded MaxTrialsReached best 1", "Succeeded=1 Killed")
	})
}
