package bench

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/poll"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

// call is a Thrift request, which took from begun to ended.
type call struct {
	method       string
	body         []byte
	begun, ended time.Time
}

func (c call) isWrite() bool { return !strings.HasPrefix(c.method, "get") }
func (c call) isRead() bool  { return !c.isWrite() }

// neighbourhood is a serving Controller and a scheduler that takes time to answer, on fake time.
type neighbourhood struct {
	cluster
	controller *framework.Controller
	transport  http.RoundTripper
	// writeLock has writes take their time one after another, as Aurora's do.
	writeLock chan struct{}

	mu                  sync.Mutex
	readTime, writeTime time.Duration
	// refused is text for which a request is refused.
	refused string
	calls   []call
}

func inNeighbourhood(t *testing.T, test func(*neighbourhood)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		config := roomy
		config.InMemory, config.Agents = true, 5
		n := &neighbourhood{cluster: cluster{TB: t}, writeLock: make(chan struct{}, 1)}
		n.scheduler, n.client = localtest.New(t, config)
		to := n.scheduler.ClientConfig()
		transport := &http.Transport{DialContext: to.Dial, DisableCompression: true}
		defer transport.CloseIdleConnections()
		n.transport, to.Dial, to.Transport = transport, nil, n
		client, err := realis.New(to)
		must(t, err)
		n.controller, err = framework.New(framework.Config{Client: client})
		must(t, err)
		ctx, stop := context.WithCancel(t.Context())
		served := make(chan error)
		go func() { served <- n.controller.Serve(ctx) }()
		defer func() {
			stop()
			must(t, errors.Join(<-served, n.controller.Close(), client.Close()))
		}()
		test(n)
	})
}

func (n *neighbourhood) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body == nil { // it is for an observer
		return n.transport.RoundTrip(r)
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	c := call{method: string(body[8:][:binary.BigEndian.Uint32(body[4:])]), body: body, begun: time.Now()}
	defer n.set(func() {
		c.ended = time.Now()
		n.calls = append(n.calls, c)
	})
	n.mu.Lock()
	takes, refused := n.readTime, n.refused
	if c.isWrite() {
		takes = n.writeTime
	}
	n.mu.Unlock()
	if refused != "" && bytes.Contains(body, []byte(refused)) {
		return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody, Request: r}, nil
	}
	if c.isWrite() {
		n.writeLock <- struct{}{}
		defer func() { <-n.writeLock }()
	}
	select {
	case <-time.After(takes):
	case <-r.Context().Done():
	}
	return n.transport.RoundTrip(r)
}

func (n *neighbourhood) set(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
}

// during lets time pass, and returns the calls of one kind that have ended since it was last called.
func (n *neighbourhood) during(d time.Duration, kind func(call) bool) (calls []call) {
	time.Sleep(d)
	synctest.Wait()
	n.set(func() { calls, n.calls = n.calls, nil })
	return slices.DeleteFunc(calls, func(c call) bool { return !kind(c) })
}

func anyCall(call) bool { return true }

func (n *neighbourhood) submit(f *framework.Framework) {
	n.Helper()
	_, err := n.controller.Submit(n.Context(), f)
	must(n, err)
}

func mostAtOnce(calls []call) (most int) {
	for _, c := range calls {
		beside := 0
		for _, other := range calls {
			if !other.begun.After(c.begun) && other.ended.After(c.begun) {
				beside++
			}
		}
		most = max(most, beside)
	}
	return most
}

func TestRequestsAreBoundedAndWritesPaced(t *testing.T) {
	slow.Test(t)
	inNeighbourhood(t, func(n *neighbourhood) {
		const frameworks, writeTime = 40, 200 * time.Millisecond
		n.set(func() { n.readTime, n.writeTime = 2*time.Second, writeTime })
		for i := range frameworks {
			n.submit(batch(i, 1))
		}
		calls := n.during(20*time.Second, anyCall)
		writes := slices.DeleteFunc(slices.Clone(calls), call.isRead)
		if len(writes) != frameworks {
			t.Fatalf("%d Frameworks take %d writes", frameworks, len(writes))
		}
		if most, want := mostAtOnce(writes), poll.UsualLimits.Requests; most != want {
			t.Errorf("%d writes are under way at once, want %d", most, want)
		}
		// A poll, and a request for pending reasons, go beside the reads of jobs.
		if most, limit := mostAtOnce(slices.DeleteFunc(calls, call.isWrite)), poll.UsualLimits.Requests; most < limit || most > limit+2 {
			t.Errorf("%d reads are under way at once, want %d or up to two more", most, limit)
		}
		// The first second is free, and the last writes are not paid for by their end.
		busy, span := frameworks*writeTime, writes[frameworks-1].ended.Sub(writes[0].begun)
		if span < 2*busy-4*time.Second || span > 2*busy {
			t.Errorf("writes that hold the scheduler's lock for %v are spread over %v, want nearly twice as long", busy, span)
		}
	})
}

func TestBusyFrameworksDoNotShutOutANewOne(t *testing.T) {
	slow.Test(t)
	inNeighbourhood(t, func(n *neighbourhood) {
		for i := range 3 * poll.UsualLimits.Requests {
			f := batch(i, 1)
			f.Spec.TaskRoles[0].Task.RetryPolicy = framework.RetryPolicy{MaxRetryCount: framework.RetryUntilSuccess, MaxDelaySeconds: new(0.0)}
			n.submit(f)
		}
		n.during(time.Second, anyCall)
		n.set(func() { n.writeTime = time.Second })
		failAllFor := func(seconds int) (writes []call) {
			for range seconds {
				for _, task := range n.tasks(activeTasks) {
					n.end(&task, realis.StatusFailed)
				}
				writes = append(writes, n.during(time.Second, call.isWrite)...)
			}
			return writes
		}
		failAllFor(5)
		n.submit(batch(99, 1))
		if writes := failAllFor(40); !slices.ContainsFunc(writes, func(c call) bool { return bytes.Contains(c.body, []byte("batch-99")) }) {
			t.Errorf("none of %d writes launches the newcomer", len(writes))
		}
	})
}

func TestASlowSchedulerIsPolledLessOften(t *testing.T) {
	inNeighbourhood(t, func(n *neighbourhood) {
		n.submit(batch(0, 1))
		for _, c := range []struct {
			readTime time.Duration
			polls    int
		}{{100 * time.Millisecond, 120}, {500 * time.Millisecond, 60}, {3 * time.Second, 10}, {20 * time.Second, 4}, {0, 120}} {
			n.set(func() { n.readTime = c.readTime })
			n.during(time.Minute, anyCall)
			if polls := len(n.during(2*time.Minute, anyCall)); polls != c.polls {
				t.Errorf("with answers that take %v there are %d requests in two minutes, want %d", c.readTime, polls, c.polls)
			}
		}
	})
}

func TestNothingActiveMeansNoRequests(t *testing.T) {
	inNeighbourhood(t, func(n *neighbourhood) {
		held, waiting := batch(0, 1), batch(1, 1)
		held.Spec.ExecutionType, waiting.Spec.TaskRoles[0].Task.RetryPolicy.MinDelaySeconds = framework.ExecutionCreate, new(900.0)
		for _, f := range []*framework.Framework{held, waiting, batch(2, 1), batch(3, 1)} {
			n.submit(f)
		}
		n.during(5*time.Second, anyCall)
		for _, task := range n.tasks(activeTasks) {
			if strings.HasPrefix(task.Job.Name, "batch-1.") {
				n.end(&task, realis.StatusFailed)
			} else if strings.HasPrefix(task.Job.Name, "batch-2.") {
				n.end(&task, realis.StatusFinished)
			}
		}
		must(t, n.controller.Suspend(t.Context(), "batch-3"))
		n.during(5*time.Second, anyCall)
		if calls := n.during(10*time.Minute, anyCall); len(calls) > 0 || n.controller.Stats().Frameworks != 3 {
			t.Errorf("there are %d requests for one Framework each that is held, waiting to retry, complete and suspended: %+v", len(calls), n.controller.Stats())
		}
		if writes := n.during(10*time.Minute, call.isWrite); len(writes) != 1 {
			t.Errorf("the retry takes %d writes", len(writes))
		}
	})
}

func TestOneRoleDoesNotHideAnothersTrouble(t *testing.T) {
	inNeighbourhood(t, func(n *neighbourhood) {
		other := batch(1, 1)
		other.Spec.Aurora.Role = "troubled"
		n.submit(other)
		n.during(1500*time.Millisecond, anyCall)
		n.submit(batch(0, 1))
		n.set(func() { n.refused = "troubled" })
		n.during(2*time.Second, anyCall)
		for range 8 {
			if n.during(300*time.Millisecond, anyCall); !strings.Contains(n.controller.Stats().ClusterError, "403") {
				t.Fatalf("while a role's polls are refused, the Stats are %+v", n.controller.Stats())
			}
		}
		n.set(func() { n.refused = "" })
		if n.during(2*time.Second, anyCall); n.controller.Stats().ClusterError != "" {
			t.Errorf("once all is well, the Stats are %+v", n.controller.Stats())
		}
	})
}
