package realis_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/internal/testkit/exchanges"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/realis/aurora"
)

type (
	ctx    = context.Context
	client = *realis.Client
)

func cronJob() realis.Job {
	job := testJob()
	job.CronSchedule = "0 0 29 2 *"
	return job
}

var hosts = []string{"agent-0"}

// methods makes each of Aurora's calls through the plain API, and gives its retry rule.
var methods = map[string]struct {
	rule string
	call func(ctx, client) error
}{
	"getRoleSummary":         {"read", func(x ctx, c client) error { return second(c.Roles(x)) }},
	"getJobSummary":          {"read", func(x ctx, c client) error { return second(c.JobSummaries(x, "www")) }},
	"getTasksStatus":         {"read", func(x ctx, c client) error { return second(c.TasksWithConfigs(x, testKey.Query())) }},
	"getTasksWithoutConfigs": {"read", func(x ctx, c client) error { return second(c.Tasks(x, testKey.Query())) }},
	"getPendingReason":       {"read", func(x ctx, c client) error { return second(c.PendingReasons(x, testKey.Query())) }},
	"getConfigSummary":       {"read", func(x ctx, c client) error { return second(c.ConfigGroups(x, testKey)) }},
	"getJobs":                {"read", func(x ctx, c client) error { return second(c.Jobs(x, "www")) }},
	"getQuota":               {"read", func(x ctx, c client) error { return second(c.Quota(x, "www")) }},
	"populateJobConfig":      {"read", func(x ctx, c client) error { return second(c.CheckJob(x, testJob())) }},
	"getJobUpdateSummaries":  {"read", func(x ctx, c client) error { return second(c.Updates(x, realis.UpdateQuery{Job: testKey})) }},
	"getJobUpdateDetails":    {"read", func(x ctx, c client) error { return second(c.UpdatesWithDetails(x, realis.UpdateQuery{Job: testKey})) }},
	"getJobUpdateDiff":       {"read", func(x ctx, c client) error { return second(c.DiffUpdate(x, testUpdate())) }},
	"getTierConfigs":         {"read", func(x ctx, c client) error { return second(c.Tiers(x)) }},
	"listBackups":            {"read", func(x ctx, c client) error { return second(c.Backups(x)) }},
	"queryRecovery":          {"read", func(x ctx, c client) error { return second(c.RecoveryTasks(x, testKey.Query())) }},
	"maintenanceStatus":      {"read", func(x ctx, c client) error { return second(c.HostModes(x, hosts)) }},

	"abortJobUpdate":                    {"repeat", func(x ctx, c client) error { return c.AbortUpdate(x, testUpdateKey, "") }},
	"pulseJobUpdate":                    {"repeat", func(x ctx, c client) error { return second(c.PulseUpdate(x, testUpdateKey)) }},
	"performBackup":                     {"repeat", func(x ctx, c client) error { return c.Backup(x) }},
	"snapshot":                          {"repeat", func(x ctx, c client) error { return c.Snapshot(x) }},
	"triggerExplicitTaskReconciliation": {"repeat", func(x ctx, c client) error { return c.ReconcileExplicit(x, 0) }},
	"triggerImplicitTaskReconciliation": {"repeat", func(x ctx, c client) error { return c.ReconcileImplicit(x) }},

	"startJobUpdate": {"settle", func(x ctx, c client) error {
		key, started, err := c.StartUpdate(x, testUpdate(), "")
		if err == nil && (!started || key != testUpdateKey) {
			return fmt.Errorf("StartUpdate = %v, %v", key, started)
		}
		return err
	}},

	"createJob":           {"once", func(x ctx, c client) error { return c.CreateJob(x, testJob()) }},
	"scheduleCronJob":     {"once", func(x ctx, c client) error { return c.ScheduleCron(x, cronJob()) }},
	"descheduleCronJob":   {"once", func(x ctx, c client) error { return c.DescheduleCron(x, testKey) }},
	"replaceCronTemplate": {"once", func(x ctx, c client) error { return c.ReplaceCron(x, cronJob()) }},
	"startCronJob":        {"once", func(x ctx, c client) error { return c.StartCron(x, testKey) }},
	"restartShards":       {"once", func(x ctx, c client) error { return c.RestartInstances(x, testKey, []int{0}) }},
	"killTasks":           {"once", func(x ctx, c client) error { return second(c.KillJob(x, testKey, "")) }},
	"addInstances":        {"once", func(x ctx, c client) error { return c.AddInstances(x, testKey, 0, 1) }},
	"pauseJobUpdate":      {"once", func(x ctx, c client) error { return c.PauseUpdate(x, testUpdateKey, "") }},
	"resumeJobUpdate":     {"once", func(x ctx, c client) error { return c.ResumeUpdate(x, testUpdateKey, "") }},
	"rollbackJobUpdate":   {"once", func(x ctx, c client) error { return c.RollBackUpdate(x, testUpdateKey, "") }},
	"setQuota":            {"once", func(x ctx, c client) error { return c.SetQuota(x, "www", realis.Resources{CPU: 1}) }},
	"forceTaskState":      {"once", func(x ctx, c client) error { return c.ForceTaskState(x, "t", realis.StatusLost) }},
	"stageRecovery":       {"once", func(x ctx, c client) error { return c.StageRecovery(x, "b") }},
	"deleteRecoveryTasks": {"once", func(x ctx, c client) error { return c.DeleteRecoveryTasks(x, testKey.Query()) }},
	"commitRecovery":      {"once", func(x ctx, c client) error { return c.CommitRecovery(x) }},
	"unloadRecovery":      {"once", func(x ctx, c client) error { return c.UnloadRecovery(x) }},
	"startMaintenance":    {"once", func(x ctx, c client) error { return second(c.StartMaintenance(x, hosts)) }},
	"drainHosts":          {"once", func(x ctx, c client) error { return second(c.DrainHosts(x, hosts)) }},
	"endMaintenance":      {"once", func(x ctx, c client) error { return second(c.EndMaintenance(x, hosts)) }},
	"slaDrainHosts":       {"once", func(x ctx, c client) error { return second(c.SLADrainHosts(x, hosts, realis.SLAPolicy{}, 0)) }},
	"pruneTasks":          {"once", func(x ctx, c client) error { return second(c.PruneTasks(x, testKey.Query())) }},
}

func TestEveryMethodHasACallAndADocumentedRule(t *testing.T) {
	var schema struct {
		Services map[string]struct{ Methods json.RawMessage }
	}
	check(t, json.Unmarshal(exchanges.Schema(), &schema))
	var names []string
	for _, service := range schema.Services {
		var byName map[string]json.RawMessage
		check(t, json.Unmarshal(service.Methods, &byName))
		names = slices.AppendSeq(names, maps.Keys(byName))
	}
	slices.Sort(names)
	if diff := cmp.Diff(names, slices.Sorted(maps.Keys(methods))); diff != "" || len(names) != 45 {
		t.Errorf("of %d methods (-schema +tested):\n%s", len(names), diff)
	}

	documentation := string(must(os.ReadFile("doc.go")))
	for name, m := range methods {
		if listed := regexp.MustCompile(`\b` + name + `\b`).MatchString(documentation); listed != (m.rule == "repeat") {
			t.Errorf("doc.go must name the writes that are repeated, and no other call, but %s has the rule %s", name, m.rule)
		}
	}
}

// modelScheduler succeeds at everything, and has what the calls of several requests need.
func modelScheduler() *stub {
	s := &stub{}
	s.answer = func(call rpc) *aurora.Response {
		switch call.method {
		case "getJobUpdateSummaries":
			var updates []*aurora.JobUpdateSummary
			for _, start := range s.received("startJobUpdate") {
				summary := wireSummary(aurora.JobUpdateStatus_ROLLING_FORWARD)
				summary.Metadata = decode[aurora.AuroraSchedulerManagerStartJobUpdateArgs](start.body).Request.Metadata
				updates = append(updates, summary)
			}
			stranger := wireSummary(aurora.JobUpdateStatus_ABORTED)
			stranger.Key.ID, stranger.Metadata = "other", []*aurora.Metadata{{Key: "substorm.request", Value: "other"}}
			return updatesResult(append([]*aurora.JobUpdateSummary{stranger}, updates...)...)
		case "getTasksWithoutConfigs":
			if decode[aurora.ReadOnlySchedulerGetTasksStatusArgs](call.body).Query.JobKeys[0].Name != testKey.Name {
				return tasksResult(wireTask("guard", 0, pending))
			}
			return tasksResult(wireTask("old", 0, finished))
		}
		return nil
	}
	return s
}

// A fault mishandles one request on its way to or from the scheduler.
type fault struct {
	applied bool // the scheduler gets it, sooner or later
	passing bool // it is worth trying again
	inject  func(w http.ResponseWriter, deliver func() []byte)
}

func lateBy(d time.Duration) func(http.ResponseWriter, func() []byte) {
	return func(w http.ResponseWriter, deliver func() []byte) {
		time.Sleep(d)
		_, _ = w.Write(deliver())
	}
}

func replacedBy(status int, body string) func(http.ResponseWriter, func() []byte) {
	return func(w http.ResponseWriter, deliver func() []byte) {
		deliver()
		w.Header().Set("Location", "/api")
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
	}
}

var faults = map[string]fault{
	"the request is dropped":   {false, true, func(http.ResponseWriter, func() []byte) { panic(http.ErrAbortHandler) }},
	"the request is swallowed": {false, true, func(http.ResponseWriter, func() []byte) { time.Sleep(time.Hour) }},
	"the request lands late":   {true, true, lateBy(80 * time.Second)},
	"the reply is dropped": {true, true, func(_ http.ResponseWriter, deliver func() []byte) {
		deliver()
		panic(http.ErrAbortHandler)
	}},
	"the reply is cut": {true, true, func(w http.ResponseWriter, deliver func() []byte) {
		reply := deliver()
		_, _ = w.Write(reply[:len(reply)/2])
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}},
	"a proxy says 502":                 {true, true, replacedBy(http.StatusBadGateway, "")},
	"a proxy says 503":                 {true, true, replacedBy(http.StatusServiceUnavailable, "upstream connect error or disconnect/reset before headers")},
	"a proxy says 504":                 {true, true, replacedBy(http.StatusGatewayTimeout, "")},
	"a proxy says 303":                 {true, false, replacedBy(http.StatusSeeOther, "")},
	"a proxy sends a page":             {true, false, replacedBy(http.StatusOK, "<html>Please sign in</html>")},
	"the scheduler runs out of memory": {true, false, replacedBy(http.StatusInternalServerError, "<html>OutOfMemoryError</html>")},
}

// faulty applies a fault to the first call of a method.
func faulty(s *stub, method string, f fault) http.HandlerFunc {
	var struck atomic.Bool
	return func(w http.ResponseWriter, r *http.Request) {
		call := readRPC(r)
		if call.method == method && struck.CompareAndSwap(false, true) {
			f.inject(w, func() []byte { return s.apply(call) })
			return
		}
		_, _ = w.Write(s.apply(call))
	}
}

func TestEveryMethodKeepsItsRuleUnderEveryFault(t *testing.T) {
	slow.Test(t)
	for method, m := range methods {
		for name, f := range faults {
			t.Run(method+"/"+name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					s := modelScheduler()
					c := clientOf(t, faulty(s, method, f), realis.Config{RequestTimeout: 30 * time.Second})
					// A connection is left open, on which net/http would be willing to resend.
					check(t, methods[map[bool]string{true: "getQuota", false: "getJobs"}[method == "getJobs"]].call(t.Context(), c))

					err := m.call(t.Context(), c)
					time.Sleep(2 * time.Hour)

					want := 0
					if f.applied {
						want++
					}
					switch {
					case (m.rule == "read" || m.rule == "repeat") && f.passing:
						check(t, err)
						want++
					case m.rule == "settle" && f.applied:
						check(t, err)
					case method == "getTasksWithoutConfigs" && strings.Contains(name, "memory"):
						check(t, err) // by way of getTasksStatus
					case m.rule == "read":
						wantKind(t, err, realis.ErrUnavailable, realis.ErrBadReply)
					default:
						wantKind(t, err, realis.ErrOutcomeUnknown)
					}
					if got := len(s.received(method)); got != want {
						t.Errorf("the scheduler applied %s %d times, want %d", method, got, want)
					}
				})
			})
		}
	}
}

func TestAnUpdateThatLandsAfterTheSearchIsUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := modelScheduler()
		c := clientOf(t, faulty(s, "startJobUpdate", fault{inject: lateBy(time.Hour)}), realis.Config{})
		wantKind(t, methods["startJobUpdate"].call(t.Context(), c), realis.ErrOutcomeUnknown)
		time.Sleep(time.Hour)
		if n := len(s.received("startJobUpdate")); n != 1 {
			t.Errorf("%d updates started, want 1", n)
		}
	})
}

// TestEveryMethodRidesOutAFailover plays what a standby answers after the leader crashes.
func TestEveryMethodRidesOutAFailover(t *testing.T) {
	slow.Test(t)
	timeline := exchanges.ZooKeeper().StandbyTimelines["leaderCrashes"]
	for method, m := range methods {
		for _, cluster := range []string{"standby", "old,standby"} {
			t.Run(method+"/"+cluster, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					n, s := newNetwork(t), modelScheduler()
					crash := n.serve("old:8081", &stub{})
					start := time.Now()
					loaded := time.Duration(timeline[2].Ms) * time.Millisecond
					ready := loaded + 5*time.Second
					n.serve("standby:8081", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
						switch since := time.Since(start); {
						case since < time.Duration(timeline[1].Ms)*time.Millisecond:
							redirectTo("http://old:8081/api")(w, r)
						case since < loaded:
							noLeader(w, r)
						case since < ready:
							_, _ = w.Write(encodeReply(readRPC(r).method, coded(aurora.ResponseCode_ERROR_TRANSIENT, "Storage is not READY")))
						default:
							s.ServeHTTP(w, r)
						}
					}))
					c := n.client(realis.Config{Cluster: cluster, Username: "u", Password: realis.NewSecret("p")})
					if leader := must(c.Leader(t.Context())); leader != "http://old:8081" {
						t.Fatalf("the leader is %s", leader)
					}
					crash()

					check(t, m.call(t.Context(), c))
					if got := len(s.received(method)); got != 1 {
						t.Errorf("%s was applied %d times", method, got)
					}
					if took := time.Since(start); took > ready+2*time.Second {
						t.Errorf("the call returned %v after the leader was ready", took-ready)
					}
				})
			})
		}
	}
}

func TestWhatEachAnswerProvesAboutAWrite(t *testing.T) {
	answering := func(code aurora.ResponseCode, message string) http.Handler {
		return &stub{answer: func(rpc) *aurora.Response { return coded(code, message) }}
	}
	for name, tc := range map[string]struct {
		scheduler   http.Handler
		kind, cause error
		text        string
		retried     bool
	}{
		"the job exists":       {answering(aurora.ResponseCode_INVALID_REQUEST, "Job www/test/job already exists"), errRefused, realis.ErrJobExists, "INVALID_REQUEST: Job www/test/job already exists", false},
		"the job is updating":  {answering(aurora.ResponseCode_JOB_UPDATING_ERROR, "Job is currently updating"), errRefused, realis.ErrJobUpdating, "currently updating", false},
		"no permission":        {answering(aurora.ResponseCode_AUTH_FAILED, "Subject is not permitted"), errRefused, realis.ErrAuth, "not permitted", false},
		"no credentials":       {page(http.StatusUnauthorized, ""), errRefused, realis.ErrAuth, "none are configured", false},
		"forbidden":            {page(http.StatusForbidden, ""), errRefused, realis.ErrAuth, "403", false},
		"too large":            {page(http.StatusRequestEntityTooLarge, ""), errRefused, nil, "413", false},
		"an uncaught error":    {answering(aurora.ResponseCode_ERROR, "Failed to persist storage changes"), realis.ErrOutcomeUnknown, nil, "ERROR: Failed to persist", false},
		"a code from later":    {answering(42, "new"), realis.ErrOutcomeUnknown, nil, "UNKNOWN_42", false},
		"storage is not ready": {answering(aurora.ResponseCode_ERROR_TRANSIENT, "Storage is not READY"), realis.ErrUnavailable, nil, "not READY", true},
		"no leader":            {noLeader, realis.ErrUnavailable, realis.ErrNoLeader, "503", true},
		"a proxy's own 503":    {page(http.StatusServiceUnavailable, "There is no leading scheduler"), realis.ErrOutcomeUnknown, nil, "503", false},
		"a dead leader":        {redirectTo("http://dead:8081/api"), realis.ErrUnavailable, nil, "dead:8081: dial tcp: connection refused", true},
		"a redirect to itself": {redirectTo("/api"), realis.ErrUnavailable, realis.ErrNoLeader, "redirects", true},
		"throttled":            {page(http.StatusTooManyRequests, ""), realis.ErrUnavailable, nil, "429", true},
		"some other server":    {page(http.StatusNotFound, ""), realis.ErrUnavailable, realis.ErrBadReply, "address of an Aurora scheduler", false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				err := clientOf(t, tc.scheduler, realis.Config{}).CreateJob(t.Context(), testJob())
				wantKind(t, err, tc.kind)
				if tc.cause != nil {
					wantIs(t, err, tc.cause)
				}
				if !strings.Contains(err.Error(), tc.text) {
					t.Errorf("the error %q does not say %q", err, tc.text)
				}
				if took, want := time.Since(start), map[bool]time.Duration{true: time.Minute}[tc.retried]; took != want {
					t.Errorf("it took %v, want %v", took, want)
				}
				if stack := fmt.Sprintf("%+v", err); !strings.Contains(stack, "retry_test.go") {
					t.Errorf("%%+v gives no call stack: %s", stack)
				}
			})
		})
	}
}

func TestTheEndOfAContextKeepsUnavailableAndUnknownApart(t *testing.T) {
	hang := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		readRPC(r)
		<-r.Context().Done()
	})
	for name, tc := range map[string]struct {
		scheduler http.Handler
		timeout   time.Duration
		kind      error
	}{
		"before the call":        {&stub{}, 0, realis.ErrUnavailable},
		"between tries":          {noLeader, 7 * time.Second, realis.ErrUnavailable},
		"waiting for the answer": {hang, 7 * time.Second, realis.ErrOutcomeUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), tc.timeout)
				defer cancel()
				start := time.Now()
				wantKind(t, clientOf(t, tc.scheduler, realis.Config{}).CreateJob(ctx, testJob()), tc.kind, context.DeadlineExceeded)
				if took := time.Since(start); took != tc.timeout {
					t.Errorf("it returned after %v", took)
				}
			})
		})
	}
	t.Run("the client's own timeout is not the context's", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			err := clientOf(t, hang, realis.Config{}).CreateJob(t.Context(), testJob())
			timeout, ok := errors.AsType[interface {
				error
				Timeout() bool
			}](err)
			if !ok || !timeout.Timeout() || errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %v", err)
			}
		})
	})
}

// endingContext is cancelled just after its Err has been asked a number of times.
type endingContext struct {
	context.Context
	left   atomic.Int64
	cancel context.CancelFunc
}

func (c *endingContext) Err() error {
	if c.left.Add(-1) < 0 {
		c.cancel()
	}
	return c.Context.Err()
}

func TestACallThatWasNeverSentIsNoSuccessWheneverItsContextEnds(t *testing.T) {
	for method, m := range methods {
		for looks := range int64(5) {
			synctest.Test(t, func(t *testing.T) {
				s, x := modelScheduler(), &endingContext{}
				x.Context, x.cancel = context.WithCancel(t.Context())
				defer x.cancel()
				x.left.Store(looks)
				err := m.call(x, clientOf(t, s, realis.Config{}))
				synctest.Wait()
				if n := len(s.received(method)); (err == nil && n != 1) || (errors.Is(err, realis.ErrUnavailable) && m.rule != "read" && n != 0) {
					t.Errorf("%s, cancelled after %d looks, arrived %d times and gave %v", method, looks, n, err)
				}
			})
		}
	}
}

func TestARefusedRepeatIsStillUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &stub{answer: func(rpc) *aurora.Response { return coded(aurora.ResponseCode_AUTH_FAILED, "no") }}
		err := clientOf(t, faulty(s, "snapshot", faults["the request is dropped"]), realis.Config{}).Snapshot(t.Context())
		wantKind(t, err, realis.ErrOutcomeUnknown)
		if failure, _ := errors.AsType[*realis.CallError](err); failure.Attempts != 2 || failure.Reply.Code != realis.CodeAuthFailed {
			t.Errorf("got %#v", failure)
		}
	})
}

func TestABodyTakenAsUnsentCannotBeSentLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var held []*http.Request
		c := newClient(t, realis.Config{Cluster: "a", RetryFor: -1, Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
			held = append(held, r)
			return nil, errors.New("queued")
		})})
		wantKind(t, c.CreateJob(t.Context(), testJob()), realis.ErrUnavailable)
		if len(held) != 1 || held[0].GetBody != nil || len(readRPC(held[0]).body) != 0 {
			t.Errorf("of %d requests, the first can still be sent", len(held))
		}
	})
}

func TestCallsDoNotWaitForEachOtherAndCloseBreaksNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := clientOf(t, &stub{answer: func(rpc) *aurora.Response {
			time.Sleep(time.Second)
			return nil
		}}, realis.Config{})
		start := time.Now()
		var calls sync.WaitGroup
		for i := range 50 {
			calls.Go(func() {
				if err := methods[[]string{"createJob", "getJobs"}[i%2]].call(t.Context(), c); err != nil {
					t.Error(err)
				}
			})
			calls.Go(c.Reconnect)
		}
		synctest.Wait()
		check(t, errors.Join(c.Close(), c.Close()))
		calls.Wait()
		if took := time.Since(start); took != time.Second {
			t.Errorf("50 calls of a second each took %v", took)
		}
		wantKind(t, c.CreateJob(t.Context(), testJob()), realis.ErrUnavailable, realis.ErrClosed)
	})
}

func TestCloseEndsRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := clientOf(t, noLeader, realis.Config{})
		time.AfterFunc(5*time.Second, func() { _ = c.Close() })
		start := time.Now()
		wantKind(t, second(c.Tiers(t.Context())), realis.ErrUnavailable, realis.ErrClosed, realis.ErrNoLeader)
		if took := time.Since(start); took != 5*time.Second {
			t.Errorf("it returned after %v", took)
		}
	})
}

func TestBackoff(t *testing.T) {
	steady := realis.Backoff{Initial: 10 * time.Second, Max: time.Minute, Factor: 5, Jitter: -1}
	for n, want := range map[int]time.Duration{0: 10 * time.Second, 1: 50 * time.Second, 2: time.Minute, 1 << 30: time.Minute} {
		if got := steady.Delay(n); got != want {
			t.Errorf("Delay(%d) = %v, want %v", n, got, want)
		}
	}
	seen := map[time.Duration]bool{}
	for range 100 {
		d := realis.Backoff{}.Delay(1)
		if seen[d] = true; d < 160*time.Millisecond || d > 200*time.Millisecond {
			t.Fatalf("the default second pause is %v", d)
		}
	}
	if len(seen) == 1 {
		t.Error("the default has no jitter")
	}
}

func TestASummaryWaitsForAJobThatIsBeingCreated(t *testing.T) {
	for name, read := range map[string]func(ctx, client) error{
		"JobSummaries": func(x ctx, c client) error { return second(c.JobSummaries(x, "www")) },
		"PollJobs":     func(x ctx, c client) error { return second(c.PollJobs(x, "www")) },
	} {
		synctest.Test(t, func(t *testing.T) {
			created := time.Now().Add(25 * time.Second)
			c := clientOf(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				response := success("getJobSummary")
				if time.Now().Before(created) {
					response = coded(aurora.ResponseCode_ERROR, "Cannot compare value: INIT")
				}
				page(http.StatusOK, string(encodeReply("getJobSummary", response)))(w, r)
			}), realis.Config{})
			if err := read(t.Context(), c); err != nil || time.Now().Before(created) {
				t.Errorf("%s gave %v, %v before the job was there", name, err, time.Until(created))
			}
		})
	}
}
