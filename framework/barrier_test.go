package framework_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

func behindBarrier(timeout int, f *framework.Framework) *framework.Framework {
	f.Spec.Barrier = &framework.Barrier{TimeoutSeconds: &timeout}
	return f
}

// oneLargeTask is an agent with room for many small tasks, and for one that is large.
var oneLargeTask = local.Config{Agents: 1, CPUs: 1000, Memory: 1 << 40, Disk: 1 << 42}

func large(r framework.TaskRole) framework.TaskRole {
	r.Task.Resources.CPU = 600
	return r
}

// occupy takes the room for a large task, by a controller of its own, until free is called.
func (w *world) occupy() (free func()) {
	w.Helper()
	other, blocker := w.controller(framework.Config{Client: w.client, Aurora: framework.Aurora{Role: "other"}}), large(role("blocker", 1))
	blocker.Task.Command = framework.Shell("sleep 600")
	_, err := other.Start(w.ctx, job(blocker))
	w.must(err)
	for event, err := range other.Watch(w.ctx, name) {
		if w.must(err); event.Framework.Status.State == framework.StateAttemptRunning {
			break
		}
	}
	w.must(other.Close())
	return func() {
		tasks, err := w.client.Tasks(w.ctx, realis.Query{Role: "other"})
		w.must(err)
		_, err = w.client.KillJob(w.ctx, tasks[0].Job, "")
		w.must(err)
	}
}

// askBarrier asks as a task does, and returns what releases it.
func askBarrier(client *http.Client, uid, taskID string) (string, error) {
	for try := 0; ; try++ {
		reply, err := client.Get(fmt.Sprintf("http://controller/barrier/%s/%s?try=%d", uid, taskID, try))
		if err != nil {
			return "", err
		}
		var body strings.Builder
		_, err = io.CopyN(&body, reply.Body, min(reply.ContentLength, 32<<10))
		if _ = reply.Body.Close(); err != nil || reply.StatusCode == http.StatusOK {
			return body.String(), err
		}
	}
}

func TestAThousandTasksPassWithinTwoPollIntervals(t *testing.T) {
	slow.Test(t)
	simulateOn(t, oneLargeTask, func(w *world) {
		var network pipes
		w.config.Listen = network.listen
		w.Controller = w.controller(w.config)
		free := w.occupy()
		uid := w.start(behindBarrier(600, job(role("many", 999), large(role("last", 1))))).Metadata.UID
		w.settle()
		calls := func() (n int) {
			before := w.scheduler.Calls()
			w.pass(6 * time.Second)
			for method, count := range w.scheduler.Calls() {
				n += count - before[method]
			}
			return n
		}
		unasked := calls()

		client, passed := &http.Client{Transport: &http.Transport{DialContext: network.dial}}, make(chan time.Time, 1000)
		for _, task := range w.auroraTasks() {
			go func() {
				body, err := askBarrier(client, uid, task.ID)
				if n := strings.Count(body[:max(0, strings.Index(body, "\x00\x00"))], "agent-0"); err != nil || n != 1000 {
					w.Errorf("a task was told of %d hosts: %v", n, err)
				}
				passed <- time.Now()
			}()
		}
		if asked := calls(); asked > unasked+1 || len(passed) > 0 {
			w.Errorf("%d tasks passed early, and the scheduler got %d calls, against %d with none asking", len(passed), asked, unasked)
		}

		w.pass(10 * time.Millisecond) // just after a poll
		free()
		var last time.Time
		for range 1000 {
			last = <-passed
		}
		tasks, err := w.client.Tasks(w.ctx, realis.Query{TaskIDs: []string{w.taskID("last", 0)}})
		w.must(err)
		if event := tasks[0].Events[1]; event.Status != realis.StatusAssigned || last.Before(event.Time) || last.Sub(event.Time) > 2*time.Second {
			w.Errorf("the gang had passed %v after its last task was %s", last.Sub(event.Time), event.Status)
		}
	})
}

func TestTheControllerListensOnlyWhileABarrierNeedsIt(t *testing.T) {
	simulate(t, func(w *world) {
		var (
			network pipes
			bound   []string
		)
		w.config.Listen = func(ctx context.Context, kind, address string) (net.Listener, error) {
			bound = append(bound, address)
			return network.listen(ctx, kind, address)
		}
		w.Controller = w.controller(w.config)
		w.start(job(role("a", 1)))
		w.exit("a", 0, 0)
		if len(bound) > 0 {
			w.Fatalf("with no barrier, it listened on %q", bound)
		}
		w.start(behindBarrier(600, job(role("a", 1))))
		if len(bound) != 1 || bound[0] != "127.0.0.1:" || network.open.done.Err() != nil {
			w.Fatalf("it listened on %q", bound)
		}
		w.exit("a", 0, 0)
		w.wantError(network.open.done.Err(), context.Canceled)
	})
}

// pipes is a network of one port, in memory.
type pipes struct {
	mu   sync.Mutex
	open *pipeListener
}

type pipeListener struct {
	conns chan net.Conn
	done  context.Context
	close context.CancelFunc
}

func (p *pipes) listen(context.Context, string, string) (net.Listener, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open = &pipeListener{conns: make(chan net.Conn)}
	p.open.done, p.open.close = context.WithCancel(context.Background())
	return p.open, nil
}

func (p *pipes) dial(context.Context, string, string) (net.Conn, error) {
	p.mu.Lock()
	l := p.open
	p.mu.Unlock()
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.done.Done():
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.done.Done():
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error   { l.close(); return nil }
func (l *pipeListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1} }
