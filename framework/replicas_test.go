package framework_test

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/leasetest"
	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/telemetry"
)

// replica is a controller that serves from a machine of its own.
type replica struct {
	*framework.Controller
	link *leasetest.Link
	// tasks reaches its listener.
	tasks *http.Client
	log   bytes.Buffer
	ended chan error
}

func (w *world) useSharedStore() *leasetest.DB {
	db := &leasetest.DB{DB: rows.NewMemory()}
	w.config.Store, w.config.Advertise = store.Wrap(store.New(db.NewLink())), "substorm.test:7000"
	w.Controller = w.controller(w.config)
	return db
}

func (w *world) replica(db *leasetest.DB) *replica {
	network, config := new(pipes), w.config
	r := &replica{link: db.NewLink(), tasks: &http.Client{Transport: &http.Transport{DialContext: network.dial}}, ended: make(chan error, 1)}
	config.Store, config.Listen = store.Wrap(store.New(r.link)), network.listen
	config.Logger = slog.New(slog.NewTextHandler(&r.log, nil))
	r.Controller = w.controller(config)
	go func() { r.ended <- r.Serve(w.ctx) }()
	w.settle()
	return r
}

func (w *world) submit(f *framework.Framework) *framework.Framework {
	w.Helper()
	submitted, err := w.Submit(w.ctx, f)
	w.must(err)
	w.settle()
	return submitted
}

func TestAReplicaThatIsCutOffStepsDownAndAnotherGoesOn(t *testing.T) {
	simulate(t, func(w *world) {
		db := w.useSharedStore()
		first, second := w.replica(db), w.replica(db)
		w.submit(job(retrying(role("a", 1), false, 1)))

		first.link.Cut.Store(true)
		expire := first.link.Lapse()
		w.exit("a", 0, 1)
		if stats := first.Stats(); stats.Serving || !stats.Standby || stats.Frameworks != 0 || second.Stats().Serving {
			t.Errorf("before the store has ended the lease, the leader has %+v, and the standby %+v", stats, second.Stats())
		}
		expire()
		w.backOff()
		first.link.Cut.Store(false)
		w.exit("a", 0, 0)
		w.want("Completed 0 by a[0]")
		w.wantAurora(2, 0)
		if first.Stats().Serving || first.Stats().Launches != 1 || !second.Stats().Serving {
			t.Errorf("the deposed leader has %+v, and its successor %+v", first.Stats(), second.Stats())
		}
		w.must(first.Close())
		w.wantText(first.log.String(), "the lease has run out")
	})
}

func TestAStandbyLogsOnceThatItWaits(t *testing.T) {
	simulate(t, func(w *world) {
		db := w.useSharedStore()
		w.replica(db)
		standby := w.replica(db)
		w.backOff()
		w.must(standby.Close())
		if log := standby.log.String(); strings.Count(log, "waiting to take over") != 1 {
			t.Errorf("it has logged\n%s", log)
		}
	})
}

func TestWhileASharedStoreIsAwayNothingStartsAndAReplicaStaysLive(t *testing.T) {
	simulate(t, func(w *world) {
		only := w.replica(w.useSharedStore())
		w.submit(job(retrying(role("a", 1), false, 1)))
		only.link.Cut.Store(true)
		only.link.Lapse()()
		w.exit("a", 0, 1)
		w.backOff()
		w.wantAurora(1, 0)
		live, ready := httptest.NewRecorder(), httptest.NewRecorder()
		telemetry.Monitor{Controller: only.Controller}.Live(live, nil)
		telemetry.Monitor{Controller: only.Controller}.Ready(ready, nil)
		if live.Code != http.StatusOK || ready.Code != http.StatusServiceUnavailable {
			t.Errorf("Live answers %d, and Ready %d", live.Code, ready.Code)
		}
		w.wantText(live.Body.String(), "store: ")

		only.link.Cut.Store(false)
		w.backOff()
		w.exit("a", 0, 0)
		w.want("Completed 0 by a[0]")
		w.wantAurora(2, 0)
	})
}

func TestAnyReplicaAnswersTheBarrierAndServesFiles(t *testing.T) {
	simulate(t, func(w *world) {
		db := w.useSharedStore()
		leader, standby := w.replica(db), w.replica(db)
		f, content := behindBarrier(600, job(role("a", 2))), bytes.Repeat([]byte("data"), 1<<16)
		f.Spec.TaskRoles[0].Task.Files = []framework.File{{Path: "data", Content: content}}
		defer w.scheduler.DropLaunches()() // so that the tasks are placed, and are known to be ready only when they ask
		f = w.submit(f)

		reply, err := standby.tasks.Get("http://controller/files/" + f.Metadata.UID + "/" + f.Spec.TaskRoles[0].Task.Files[0].SHA256)
		w.must(err)
		got, err := io.ReadAll(reply.Body)
		if _ = reply.Body.Close(); err != nil || !bytes.Equal(got, content) {
			t.Errorf("the standby answers %s with %d bytes: %v", reply.Status, len(got), err)
		}

		var tasks sync.WaitGroup
		began := time.Now()
		for index, asked := range []*replica{leader, standby} {
			id := w.taskID("a", index)
			tasks.Go(func() {
				if _, err := askBarrier(asked.tasks, f.Metadata.UID, id); err != nil {
					t.Error(err)
				}
			})
		}
		tasks.Wait()
		if took := time.Since(began); took > 3*time.Second || w.task("a", 1).AttemptStatus.ArrivalTime.IsZero() {
			t.Errorf("after %v, the task that asked the standby is %+v", took, w.task("a", 1))
		}
	})
}

func TestAReplicaRefusesAnotherSpellingOfAClusterThatIsInUse(t *testing.T) {
	simulate(t, func(w *world) {
		db := w.useSharedStore()
		first, spelling := w.replica(db), w.client.Cluster()
		w.submit(job(role("a", 1)))
		w.config.Cluster = "zk://elsewhere.test/aurora"
		err := <-w.replica(db).ended
		w.wantError(err, framework.ErrWrongCluster)
		w.wantText(err.Error(), spelling)

		w.must(first.Close())
		w.wantError(<-w.replica(db).ended, framework.ErrWrongCluster) // its work is unfinished

		w.must(w.Adopt(w.ctx, name))
		w.exit("a", 0, 0)
		if moved := w.replica(db); !moved.Stats().Serving {
			t.Errorf("a cluster that is idle cannot move: %+v", moved.Stats())
		}
	})
}

// unanswered is a database that can lose the answer to a commit.
type unanswered struct {
	rows.DB
	losesNext atomic.Bool
}

func (db *unanswered) Write(ctx context.Context, d rows.Durability, body func(rows.Tx) error) error {
	if err := db.DB.Write(ctx, d, body); err != nil || !db.losesNext.Swap(false) {
		return err
	}
	return rows.ErrUnavailable
}

func TestAClaimWhoseAnswerIsLostIsGivenUp(t *testing.T) {
	simulate(t, func(w *world) {
		db, config := &unanswered{DB: w.useSharedStore().NewLink()}, w.config
		config.Store = store.Wrap(store.New(db))
		unlucky, other := w.controller(config), job(role("a", 1))
		other.Metadata.Name = "other"
		_, err := unlucky.Start(w.ctx, other) // which keeps its session alive
		w.must(err)
		w.submit(job(role("a", 1)))

		db.losesNext.Store(true)
		w.wantError(unlucky.Adopt(w.ctx, name), framework.ErrStoreUnavailable)
		w.must(w.Adopt(w.ctx, name))
	})
}

// talkative is a database that tells of each commit that another process makes.
type talkative struct {
	rows.DB
	mu   sync.Mutex
	next chan struct{}
}

func (db *talkative) NextCommit() <-chan struct{} {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.next
}

func (db *talkative) tell() {
	db.mu.Lock()
	defer db.mu.Unlock()
	close(db.next)
	db.next = make(chan struct{})
}

func TestAControllerThatIsToldOfACommitDoesNotWaitForItsNextLook(t *testing.T) {
	simulate(t, func(w *world) {
		db, config := &talkative{DB: store.Unwrap(w.config.Store).DB(), next: make(chan struct{})}, w.config
		config.Store, config.PollInterval = store.Wrap(store.New(db)), time.Hour
		leader, standby := w.controller(w.config), w.controller(config)
		ctx, shutDown := context.WithCancel(w.ctx)
		defer shutDown()
		go func() { _ = leader.Serve(ctx) }()
		w.settle()
		go func() { _ = standby.Serve(w.ctx) }()
		w.submit(job(role("a", 1)))
		waited := make(chan error, 1)
		go func() {
			_, err := standby.Wait(w.ctx, name)
			waited <- err
		}()
		w.exit("a", 0, 0)
		shutDown()
		w.settle()

		db.tell()
		w.pass(time.Second)
		if len(waited) == 0 || !standby.Stats().Serving {
			t.Errorf("%d waits have ended, and the standby has %+v", len(waited), standby.Stats())
		}
	})
}
