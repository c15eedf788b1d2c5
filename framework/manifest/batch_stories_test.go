package manifest_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

// jobStory is a Job, what its pods do, and what Kubernetes's controller makes of that.
type jobStory struct {
	name, fields string
	// pods has the runs of each index, as in "1 lost 0@5 | 42". A run is an exit code or a mishap, and takes so many hours, or one.
	pods string
	// want is the verdict, and how many runs each index has had.
	want string
}

const (
	indexedPair  = "completionMode: Indexed, completions: 2, parallelism: 2, "
	indexedFour  = "completionMode: Indexed, completions: 4, parallelism: 4, "
	failOn42     = "{action: FailJob, onExitCodes: {operator: In, values: [42]}}"
	ignoreUpsets = "{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}"
)

func failureRules(rules ...string) string {
	return "podFailurePolicy: {rules: [" + strings.Join(rules, ", ") + "]}"
}

func onCodes(action, operator, values string) string {
	return fmt.Sprintf("{action: %s, onExitCodes: {operator: %s, values: [%s]}}", action, operator, values)
}

var jobStories = []jobStory{
	{"completions wait for a slot", "completions: 4, parallelism: 2, backoffLimit: 0", "0@3 | 1 | 0 | 0", "failed -250; 1 1 0 0"},
	{"parallelism is 1 by default", "completions: 3, activeDeadlineSeconds: 5400", "0 | 0 | 0", "failed -1004; 1 1 0"},
	{"every completion runs once", "completions: 4, parallelism: 2", "0 | 1 0 | 0 | 0", "succeeded; 1 2 1 1"},
	{"no exit code has a meaning of its own", "backoffLimit: 4", "210 200 201 139 0", "succeeded; 5"},
	{"every exit code counts", "backoffLimit: 2", "210 200 201 0", "failed -250; 3"},
	{"no completions", "completions: 0", "", "succeeded; "},
	{"parallelism 0 runs into the deadline", "completions: 1, parallelism: 0, activeDeadlineSeconds: 60", "0", "failed -1004; 0"},
	{"parallelism 0 without completions", "parallelism: 0, activeDeadlineSeconds: 60", "", "failed -1004; "},

	{"a work queue waits for all", "parallelism: 2, activeDeadlineSeconds: 9000", "0 | 0@3", "failed -1004; 1 1"},
	{"a work queue retries only until a success", "parallelism: 3", "0@2 | 1 1@2 | 210@9", "succeeded; 1 2 1"},
	{"a work queue lets a lost pod go after a success", "parallelism: 3", "0 | lost@2 | 0@3", "succeeded; 1 1 1"},
	{"failures after a success count", "parallelism: 3, backoffLimit: 1", "0 | 1@2 | 1@3", "failed -250; 1 1 1"},
	{"FailJob after a success", "parallelism: 2, " + failureRules(failOn42), "0 | 42@2", "failed 42; 1 1"},
	{"a work queue with no success", "parallelism: 2, backoffLimit: 1", "1 0@9 | 1@2", "failed -250; 2 1"},

	{"FailJob", indexedPair + failureRules(failOn42), "1 42 | 0@9", "failed 42; 2 1"},
	{"FailJob goes before backoffLimit", "backoffLimit: 0, " + failureRules(failOn42), "42", "failed 42; 1"},
	{"Ignore", "backoffLimit: 1, " + failureRules(onCodes("Ignore", "In", "3, 210")), "3 1 210 3 0", "succeeded; 5"},
	{"Ignore leaves the others counted", "backoffLimit: 1, " + failureRules(onCodes("Ignore", "In", "3")), "3 200 3 210", "failed -250; 4"},
	{"the first match wins", "backoffLimit: 1, " + failureRules(onCodes("Count", "In", "42"), failOn42), "42 42", "failed -250; 2"},
	{"NotIn", failureRules(onCodes("FailJob", "NotIn", "0, 1, 2")), "1 2 200", "failed 200; 3"},
	{"a code that no container can have", failureRules(onCodes("FailJob", "In", "300")), "44 0", "succeeded; 2"},
	{"a disruption counts by default", "backoffLimit: 1, " + failureRules(failOn42), "lost preempted", "failed -250; 2"},
	{"DisruptionTarget", "backoffLimit: 0, " + failureRules(ignoreUpsets), "lost preempted 143", "failed -250; 3"},
	{"an agent out of reach is a disruption", "backoffLimit: 0, " + failureRules(ignoreUpsets), "unreachable 0", "succeeded; 2"},
	{"a preempted container has an exit code", failureRules(onCodes("FailJob", "NotIn", "1"), ignoreUpsets), "lost preempted", "failed -1003; 2"},
	{"a failed pod is not Ready", failureRules("{action: FailJob, onPodConditions: [{type: Ready, status: 'False'}]}"), "1", "failed 1; 1"},

	{"the other indexes go on", indexedFour + "backoffLimitPerIndex: 1", "1 7 | 210 0 | 0@9 | 200 200@2", "failed 7; 2 2 1 2"},
	{"no limit of 6 in all", indexedFour + "backoffLimitPerIndex: 2", "1 1 0 | 1 1 0 | 1 1 0 | 1 1 0", "succeeded; 3 3 3 3"},
	{"a disruption counts against its index", indexedPair + "backoffLimitPerIndex: 1", "lost preempted | 0", "failed -1003; 2 1"},
	{"Ignore costs an index nothing", indexedPair + "backoffLimitPerIndex: 0, " + failureRules(ignoreUpsets), "lost 0 | 0", "succeeded; 2 1"},
	{"FailIndex", indexedPair + "backoffLimitPerIndex: 3, " + failureRules(onCodes("FailIndex", "In", "42")), "42 | 1 1 0", "failed 42; 1 3"},
	{"FailJob is not held back", indexedPair + "backoffLimitPerIndex: 3, " + failureRules(failOn42), "42 | 1@2 0", "failed 42; 1 1"},
	{"maxFailedIndexes reached", indexedPair + "backoffLimitPerIndex: 1, maxFailedIndexes: 1", "1 2 | 1@5 0", "failed 2; 2 2"},
	{"maxFailedIndexes exceeded", indexedFour + "backoffLimitPerIndex: 1, maxFailedIndexes: 1", "1 2 | 1 3@2 | 0 | 1@5 0", "failed 3; 2 2 1 1"},
	{"backoffLimit counts last failures too", indexedFour + "backoffLimitPerIndex: 0, backoffLimit: 1", "1 | 2@2 | 0 | 0@5", "failed -250; 1 1 1 1"},
	{"last failures use up retries", indexedPair + "backoffLimitPerIndex: 1, backoffLimit: 2", "1 1 | 1@5 0", "failed -250; 2 1"},
	{"backoffLimit reached", indexedPair + "backoffLimitPerIndex: 1, backoffLimit: 2", "1 7 | 0@5", "failed 7; 2 1"},

	{"succeededIndexes", indexedFour + "successPolicy: {rules: [{succeededIndexes: '0,2-3'}]}", "0 | 1@4 0 | 0@2 | 0@3", "succeeded; 1 1 1 1"},
	{"other indexes meet nothing", indexedPair + "backoffLimit: 0, successPolicy: {rules: [{succeededIndexes: '0'}]}", "1@2 | 0", "failed -250; 1 1"},
	{"succeededCount", indexedFour + "backoffLimit: 1, successPolicy: {rules: [{succeededCount: 2}]}", "1@4 | 0 | 1@2 0 | 1@4", "succeeded; 1 1 2 1"},
	{"a count among indexes", indexedFour + "successPolicy: {rules: [{succeededIndexes: 1-3, succeededCount: 2}]}", "0 | 0 | 1@2 0 | 1@5 0", "succeeded; 1 1 2 1"},
	{"any rule", indexedPair + "successPolicy: {rules: [{succeededIndexes: '0'}, {succeededIndexes: '1'}]}", "1@2 0 | 0", "succeeded; 1 1"},
	{"a count of 0 needs some success", indexedPair + "successPolicy: {rules: [{succeededIndexes: '0', succeededCount: 0}]}", "1@2 0 | 0", "succeeded; 1 1"},
	{"a failed leader is retried", indexedPair + "successPolicy: {rules: [{succeededIndexes: '0'}]}", "1 0 | 1@9", "succeeded; 2 1"},
	{"success despite a failed index", indexedFour + "backoffLimitPerIndex: 0, successPolicy: {rules: [{succeededCount: 1}]}", "1 | 0@2 | 0@9 | 1", "succeeded; 1 1 1 1"},
	{"the last index cannot undo a failed one", indexedPair + "backoffLimitPerIndex: 0, successPolicy: {rules: [{succeededCount: 1}]}", "1 | 0@2", "failed 1; 1 1"},
}

// jobRun is a Job on the test kit.
type jobRun struct {
	*testing.T
	*frameworktest.Cluster
	mu   sync.Mutex
	runs []int
}

const oneContainer = "containers: [{name: c, command: [x]}]"

func startJob(t *testing.T, fields, podSpec, pods string) *jobRun {
	t.Helper()
	r, byIndex := &jobRun{T: t, Cluster: frameworktest.New(t)}, strings.FieldsFunc(pods, func(c rune) bool { return c == '|' })
	r.runs = make([]int, len(byIndex))
	r.On("worker").Process("c").Optional().Do(func(p *frameworktest.Process) {
		p.Sleep(time.Minute) // Aurora replaces a lost task unasked, and an unwanted replacement is killed before this is over
		r.mu.Lock()
		n := r.runs[p.Index]
		r.runs[p.Index]++
		r.mu.Unlock()
		playRun(p, append(strings.Fields(byIndex[p.Index]), "0@99")[n])
	})
	_, err := r.Controller().Start(t.Context(), r.read(fields, podSpec))
	r.must(err)
	return r
}

func (r *jobRun) read(fields, podSpec string) *spec.Framework {
	r.Helper()
	text := "apiVersion: batch/v1\nkind: Job\nmetadata: {name: job}\nspec: {" + fields + ", template: {spec: {restartPolicy: Never, " + podSpec + "}}}"
	documents, err := manifest.Read(strings.NewReader(text), "job.yaml", manifest.Options{})
	r.must(err)
	return documents[0].Framework
}

func playRun(p *frameworktest.Process, run string) {
	how, length, _ := strings.Cut(run, "@")
	hours, _ := strconv.Atoi(length)
	p.Sleep(time.Duration(max(hours, 1)) * time.Hour)
	switch how {
	case "lost":
		p.Lose()
	case "preempted":
		p.Preempt()
	case "unreachable":
		p.Partition(time.Hour)
	default:
		code, _ := strconv.Atoi(how)
		p.Exit(code)
	}
	p.Forever()
}

func (r *jobRun) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *jobRun) want(want string) {
	r.Helper()
	f, err := r.Controller().Wait(r.Context(), "job")
	if f == nil {
		r.Fatal(err)
	}
	outcome, got := f.Status.AttemptStatus.CompletionStatus, "succeeded"
	if outcome.Failed() {
		got = fmt.Sprint("failed ", outcome.Code)
	}
	if got += "; " + strings.Trim(fmt.Sprint(r.runs), "[]"); got != want {
		r.Errorf("got %q, want %q: %s, %+v", got, want, outcome.Diagnostics, outcome.Trigger)
	}
}

func TestTheVerdictsOfJobs(t *testing.T) {
	slow.Test(t)
	for _, story := range jobStories {
		t.Run(story.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { startJob(t, story.fields, oneContainer, story.pods).want(story.want) })
		})
	}
}

func TestARetryThatIsCalledOffIsNotReported(t *testing.T) {
	for fields, want := range map[string]string{
		"parallelism: 2": "succeeded; 1 2",
		indexedPair + "successPolicy: {rules: [{succeededIndexes: '0'}]}": "succeeded; 1 2",
	} {
		synctest.Test(t, func(t *testing.T) {
			// The second failure is waiting for its retry when index 0 succeeds.
			r := startJob(t, fields+", retryPolicy: {minDelaySeconds: 7200, maxDelaySeconds: 7200}", oneContainer, "0@5 | 1 1")
			r.want(want)
			f, err := r.Controller().Get(t.Context(), "job")
			r.must(err)
			if f.Status.Retries() != 1 || f.Status.RestartCount != 2 {
				t.Errorf("with %s, %d retries are reported of %d granted; want 1 of 2", fields, f.Status.Retries(), f.Status.RestartCount)
			}
		})
	}
}

func TestAJobsRuleForOneContainer(t *testing.T) {
	const pod = "initContainers: [{name: setup, command: [x]}], " + oneContainer
	for name, want := range map[string]string{"setup": "failed 42; 0", "c": "failed 42; 1"} {
		synctest.Test(t, func(t *testing.T) {
			r := startJob(t, failureRules("{action: FailJob, onExitCodes: {containerName: "+name+", operator: In, values: [42]}}"), pod, "42")
			r.On("worker").Attempt(0).Exit(42)
			r.On("worker").Optional()
			r.want(want)
		})
	}
}

func TestAFailedIndexStaysFailedThroughASuspension(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Index 2 is waiting for its retry when the Job is suspended.
		const fields = indexedFour + "backoffLimitPerIndex: 1, retryPolicy: {minDelaySeconds: 7200, maxDelaySeconds: 7200}"
		r := startJob(t, fields, oneContainer, "1 7 0 | 0 | 1@4 0 | 0@9 0")
		r.Pass(5 * time.Hour)
		r.must(r.Controller().Suspend(t.Context(), "job"))
		r.must(r.Controller().Resume(t.Context(), "job"))
		r.want("failed 7; 2 1 2 2")
	})
}

func TestARetryOfAJob(t *testing.T) {
	const capped = "completionMode: Indexed, completions: 4, parallelism: 2, "
	for _, c := range []struct{ name, fields, pods, first, second string }{
		{"only failed indexes run, with their whole limit", capped + "backoffLimitPerIndex: 1", "0 | 1 7 1 0 | 0 | 0", "failed 7; 1 2 1 1", "succeeded; 1 4 1 1"},
		{"kept indexes count towards a rule", capped + "backoffLimit: 0, successPolicy: {rules: [{succeededIndexes: 0-1}]}",
			"0 | 1@2 0 | 0@9 0@9 | 0@9", "failed -250; 1 1 1 0", "succeeded; 1 2 2 0"},
		{"a met rule does not hide a failed index", indexedPair + "backoffLimitPerIndex: 0, successPolicy: {rules: [{succeededCount: 1}]}",
			"1 0 | 0@2 0@2", "failed 1; 1 1", "succeeded; 2 2"},
		{"a work queue that was cut short runs whole", "parallelism: 2, activeDeadlineSeconds: 9000", "0 0 | 0@3 0", "failed -1004; 1 1", "succeeded; 2 2"},
		{"a work queue that succeeded is done", "parallelism: 2", "0 | 1@2", "succeeded; 1 1", "succeeded; 1 1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := startJob(t, c.fields, oneContainer, c.pods)
				r.want(c.first)
				plan, err := r.Controller().Retry(t.Context(), "job", nil, framework.RetryOptions{Drive: true})
				r.must(err)
				if isDone := plan.Action == framework.PlanNoChange; isDone != (c.first == c.second) {
					t.Errorf("the retry's action is %s", plan.Action)
				}
				r.want(c.second)
			})
		})
	}
}

func TestASuspendedWorkQueueEndsOnceATaskHasSucceeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startJob(t, "parallelism: 2", oneContainer, "0 | 0@9")
		r.Pass(2 * time.Hour)
		r.must(r.Controller().Suspend(t.Context(), "job"))
		r.must(r.Controller().Resume(t.Context(), "job"))
		r.want("succeeded; 1 1")
	})
}

func TestAJobWaitsForItsParallelismToBeRaised(t *testing.T) {
	for _, completions := range []string{"", "completions: 2, "} {
		synctest.Test(t, func(t *testing.T) {
			r := startJob(t, completions+"parallelism: 0", oneContainer, "0 | 0")
			r.Pass(2 * time.Hour)
			if len(r.Processes()) > 0 {
				t.Fatalf("%v ran", r.Processes())
			}
			_, err := r.Controller().Submit(t.Context(), r.read(completions+"parallelism: 2", oneContainer))
			r.must(err)
			r.want("succeeded; 1 1")
		})
	}
}

func TestAnIndexIsToldOfItsFailures(t *testing.T) {
	variable := func(name, key string) string {
		return "{name: " + name + `, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-index-` + key + `']"}}}`
	}
	pod := "containers: [{name: c, command: [x], env: [" + variable("COUNTED", "failure-count") + ", " + variable("IGNORED", "ignored-failure-count") + "]}]"
	synctest.Test(t, func(t *testing.T) {
		r := startJob(t, indexedPair+"backoffLimitPerIndex: 2, "+failureRules(onCodes("Ignore", "In", "3")), pod, "3 1 0 | 1 0")
		r.want("succeeded; 3 2")
		told := map[string]string{}
		for _, p := range r.Processes() {
			told[p.Env["JOB_COMPLETION_INDEX"]] += " " + p.Env["COUNTED"] + "/" + p.Env["IGNORED"]
		}
		if got, want := fmt.Sprint(told), "map[0: 0/0 0/1 1/1 1: 0/0 1/0]"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

// Shard 1 has bad input. The other shards are finished all the same, and then the Job fails.
func Example_failedIndexes() {
	const job = `
apiVersion: batch/v1
kind: Job
metadata: {name: shards}
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 2
  backoffLimitPerIndex: 3
  podFailurePolicy:
    rules:
    - {action: FailIndex, onExitCodes: {operator: In, values: [65]}}
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, command: [./convert, $(JOB_COMPLETION_INDEX)]}]
`
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		cluster.On("worker").Index(1).Exit(65)
		cluster.On("worker").Sleep(time.Minute)
		documents, err := manifest.Read(strings.NewReader(job), "shards.yaml", manifest.Options{})
		if err != nil {
			fmt.Println(err)
			return
		}
		final, _ := cluster.Controller().Run(context.Background(), documents[0].Framework)
		fmt.Println(final.Status.AttemptStatus.CompletionStatus.Trigger.Message)
	})
	// Output:
	// every task is complete, and 1 of 4 failed, of which worker[1] was the first
}
