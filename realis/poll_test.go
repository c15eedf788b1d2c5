package realis_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/thrift/lib/go/thrift"
	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/internal/testkit/exchanges"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/realis/aurora"
)

const (
	tasksMethod = "getTasksWithoutConfigs"
	jobsMethod  = "getJobSummary"
)

// scans reports whether the scanner takes a reply. If so, the generated decoder
// must take it too, and read the same.
func scans(t *testing.T, method string, reply []byte) bool {
	t.Helper()
	if method == jobsMethod {
		return agree(t, method, reply, realis.ScanJobs, realis.JobCountsFromThrift)
	}
	return agree(t, method, reply, realis.ScanTasks, realis.TaskStatesFromThrift)
}

func agree[T any](t *testing.T, method string, reply []byte, scan func(string, []byte) ([]T, bool), extract func(*aurora.Result_) ([]T, bool)) bool {
	t.Helper()
	lent := slices.Clone(reply)
	got, ok := scan(method, lent)
	if !ok {
		return false
	}
	clear(lent) // nothing that was read may point into it
	response, err := realis.DecodeReply(method, reply)
	if err != nil || response.ResponseCode != aurora.ResponseCode_OK || response.Result_ == nil {
		t.Fatalf("the scanner takes %q, which is %v, %v", reply, response, err)
	}
	if want, complete := extract(response.Result_); !complete || !reflect.DeepEqual(got, want) {
		t.Fatalf("%q is complete: %t (-generated +scanned):\n%s", reply, complete, cmp.Diff(want, got))
	}
	return true
}

type recordedPoll struct {
	method string
	reply  []byte
}

// recordedPolls has, in the binary protocol, every recorded success that a poll could get.
var recordedPolls = sync.OnceValue(func() (polls []recordedPoll) {
	for _, scenario := range exchanges.All() {
		for _, step := range scenario.Steps {
			if step.Code != "OK" || !slices.Contains([]string{tasksMethod, "getTasksStatus", jobsMethod}, step.Method) {
				continue
			}
			reply := step.BinaryReply
			if reply == nil {
				reply = encodeReply(step.Method, decode[aurora.ReadOnlySchedulerGetJobsResult](step.Reply).Success)
			}
			polls = append(polls, recordedPoll{step.Method, reply})
		}
	}
	return polls
})

func TestTheScannerReadsEveryRecordedReply(t *testing.T) {
	if len(recordedPolls()) < 75 {
		t.Fatalf("there are only %d replies", len(recordedPolls()))
	}
	for _, poll := range recordedPolls() {
		if !scans(t, poll.method, poll.reply) {
			t.Errorf("it gives up on %q", poll.reply)
		}
	}
}

// randomizer fills generated structs from few values, so that tasks have much in common.
type randomizer struct{ *rand.Rand }

func (r randomizer) text() string {
	texts := []string{"", "a", "b", "www", "é☃", "\x00\xff", "\x0b\x00\x01", strings.Repeat("long ", 30)}
	return texts[r.IntN(len(texts))]
}

func (r randomizer) fill(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if r.IntN(4) > 0 {
			v.Set(reflect.New(v.Type().Elem()))
			r.fill(v.Elem())
		}
	case reflect.Struct:
		if _, union := v.Addr().Type().MethodByName("CountSetFields" + v.Type().Name()); union {
			r.fillPresent(v.Field(r.IntN(v.NumField())))
			return
		}
		for i := range v.NumField() {
			r.fill(v.Field(i))
		}
	case reflect.Slice:
		distinct := map[string]bool{} // as a set must be
		for range r.IntN(4) {
			element := reflect.New(v.Type().Elem()).Elem()
			r.fillPresent(element)
			if text := string(must(json.Marshal(element.Interface()))); !distinct[text] {
				distinct[text] = true
				v.Set(reflect.Append(v, element))
			}
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range r.IntN(4) {
			element := reflect.New(v.Type().Elem()).Elem()
			r.fill(element)
			v.SetMapIndex(reflect.ValueOf(r.text()), element)
		}
	case reflect.String:
		v.SetString(r.text())
	case reflect.Bool:
		v.SetBool(r.IntN(2) == 0)
	case reflect.Float64:
		v.SetFloat(r.Float64())
	default:
		if _, enum := v.Interface().(fmt.Stringer); enum {
			v.SetInt(r.Int64N(21)) // with some that Aurora lacks
		} else {
			v.SetInt(int64(r.Uint64()) >> r.IntN(65))
		}
	}
}

func (r randomizer) fillPresent(v reflect.Value) {
	for r.fill(v); v.Kind() == reflect.Pointer && v.IsNil(); {
		r.fill(v)
	}
}

func random[T any](r randomizer) (v *T) {
	r.fillPresent(reflect.ValueOf(&v).Elem())
	return v
}

// tasks returns tasks whose ids and configurations repeat independently of each other.
func (r randomizer) tasks() (tasks []*aurora.ScheduledTask) {
	configs := []*aurora.TaskConfig{random[aurora.TaskConfig](r), random[aurora.TaskConfig](r)}
	for range r.IntN(8) {
		task, config := random[aurora.ScheduledTask](r), configs[r.IntN(2)]
		if config.Job == nil {
			config.Job = random[aurora.JobKey](r)
		}
		task.AssignedTask = random[aurora.AssignedTask](r)
		task.AssignedTask.Task, task.AssignedTask.TaskId = config, r.text()+"-1-"+randomUUID(r.Rand)[r.IntN(2):]
		if len(tasks) > 0 && r.IntN(2) == 0 {
			task.TaskEvents = nil
			for _, e := range tasks[len(tasks)-1].TaskEvents {
				task.TaskEvents = append(task.TaskEvents, &aurora.TaskEvent{Timestamp: r.Int64N(3), Status: e.Status, Message: e.Message, Scheduler: e.Scheduler})
			}
		}
		tasks = append(tasks, task)
	}
	return tasks
}

func (r randomizer) summaries() (summaries []*aurora.JobSummary) {
	for i := range r.Int32N(4) {
		s := random[aurora.JobSummary](r)
		s.Job, s.Stats = random[aurora.JobConfiguration](r), random[aurora.JobStats](r)
		s.Job.Key, s.Job.InstanceCount = random[aurora.JobKey](r), i
		summaries = append(summaries, s)
	}
	return summaries
}

func TestTheScannerAgreesWithTheGeneratedCode(t *testing.T) {
	slow.Test(t)
	damaged := 0
	for seed := range uint64(100) {
		r := randomizer{rand.New(rand.NewPCG(seed, 0))}
		for _, poll := range []recordedPoll{
			{tasksMethod, encodeReply(tasksMethod, tasksResult(r.tasks()...))},
			{jobsMethod, encodeReply(jobsMethod, summariesResult(r.summaries()...))},
		} {
			if !scans(t, poll.method, poll.reply) {
				t.Fatalf("seed %d: it gives up on %q", seed, poll.reply)
			}
			for range 10 {
				if n := r.IntN(len(poll.reply)); scans(t, poll.method, poll.reply[:n]) {
					t.Fatalf("seed %d: it takes the first %d bytes of %q", seed, n, poll.reply)
				}
				changed := slices.Clone(poll.reply)
				changed[r.IntN(len(changed))] = byte(r.IntN(17)) // a type, an id or a length
				if scans(t, poll.method, changed) {
					damaged++
				}
			}
		}
	}
	if damaged < 200 {
		t.Errorf("only %d damaged replies were compared", damaged)
	}
}

func TestTheScannerReadsHundredsOfLabels(t *testing.T) {
	task := wireTask("t", 0, pending)
	for i := range 200 {
		task.AssignedTask.Task.Metadata = append(task.AssignedTask.Task.Metadata, &aurora.Metadata{Key: fmt.Sprint("key", i), Value: fmt.Sprint("value", i)})
	}
	if !scans(t, tasksMethod, encodeReply(tasksMethod, tasksResult(task))) {
		t.Error("it gives up")
	}
}

func FuzzScan(f *testing.F) {
	f.Add(tasksMethod, encodeReply(tasksMethod, tasksResult(frameworkTasks(1, 2, false)...)))
	for _, step := range exchanges.Load("binary-pairs").Steps {
		if step.Method == tasksMethod || step.Method == jobsMethod {
			f.Add(step.Method, step.BinaryReply)
		}
	}
	f.Fuzz(func(t *testing.T, method string, reply []byte) { scans(t, method, reply) })
}

// withTasks returns a reply whose list claims n tasks, and has the given bytes for them.
func withTasks(n int, elements ...[]byte) []byte {
	return taskList(tasksMethod, uint32(n), slices.Concat(elements...))
}

// taskBytes returns a task without the byte that ends it, so that fields can be added.
func taskBytes(task *aurora.ScheduledTask) []byte {
	message := encode("", thrift.REPLY, task)
	return message[12 : len(message)-1]
}

func listField(id byte, element thrift.TType, n int) []byte {
	return binary.BigEndian.AppendUint32([]byte{thrift.LIST, 0, id, byte(element)}, uint32(n))
}

func TestWhatTheScannerAllocatesIsBounded(t *testing.T) {
	slow.Test(t)
	const size = 1 << 20
	padding, stop := make([]byte, size), []byte{thrift.STOP}
	task := taskBytes(wireTask("t", 0, pending))
	least := &aurora.ScheduledTask{AssignedTask: &aurora.AssignedTask{TaskId: "t", Task: &aurora.TaskConfig{Job: &aurora.JobKey{}}}}
	var distinct []byte
	for i := range size / 200 {
		least.AssignedTask.Task.Priority, least.AssignedTask.SlaveHost = int32(i), new(fmt.Sprint(i))
		distinct = append(append(distinct, taskBytes(least)...), stop...)
	}
	least.AssignedTask.AssignedPorts = map[string]int32{}
	for i := range size / 11 {
		least.AssignedTask.AssignedPorts[string([]byte{byte(i), byte(i >> 8), byte(i >> 16)})] = 0
	}
	ports := taskBytes(least)
	labelled := func(claimed, there int) []byte {
		labels := binary.BigEndian.AppendUint32([]byte{thrift.SET, 0, 27, thrift.STRUCT}, uint32(claimed))
		for i := range there {
			labels = append(labels, thrift.STRING, 0, 1, 0, 0, 0, 2, byte(i), byte(i>>8), thrift.STRING, 0, 2, 0, 0, 0, 0, thrift.STOP)
		}
		return append([]byte{thrift.STRUCT, 0, 1, thrift.STRUCT, 0, 4}, labels...)
	}
	for name, c := range map[string]struct {
		reply []byte
		taken bool
	}{
		"tiny ports that all differ":  {withTasks(1, ports, stop), true},
		"tiny labels that all differ": {withTasks(size/51, labelled(size/17, size/17)), false},
		"as many labels as could fit": {withTasks(size/50, labelled(size/15, 0), padding), false},
		"tiny tasks that all differ":  {withTasks(size/200, distinct), true},
		"a field of a later Aurora":   {withTasks(1, task, listField(99, thrift.BYTE, size), padding, stop), true},
		"two billion tasks":           {withTasks(1<<31-1, padding), false},
		"as many tasks as could fit":  {withTasks(size/50, padding), false},
		"as many events as could fit": {withTasks(1, listField(4, thrift.STRUCT, size/19), padding), false},
		"events again and again":      {withTasks(1, bytes.Repeat(listField(4, thrift.STRUCT, size/19), 100), padding), false},
		"elements without a size":     {withTasks(1, task, listField(99, thrift.VOID, 1<<31-1), padding), false},
		"endless structs":             {withTasks(1, task, bytes.Repeat([]byte{thrift.STRUCT, 0, 99}, size/3)), false},
		"endless lists":               {withTasks(1, task, listField(99, thrift.LIST, 1), bytes.Repeat([]byte{thrift.LIST, 0, 0, 0, 1}, size/5)), false},
	} {
		var taken bool
		if n := allocated(func() { _, taken = realis.ScanTasks(tasksMethod, c.reply) }); taken != c.taken || n > 10*size {
			t.Errorf("%s: taken is %t, and %d bytes cost %d", name, taken, len(c.reply), n)
		}
	}
	jobs := encodeReply(jobsMethod, summariesResult())
	count := bytes.Index(jobs, []byte{thrift.SET, 0, 1, thrift.STRUCT}) + 4
	for _, claimed := range []uint32{size / 60, 1<<31 - 1} {
		reply, taken := append(binary.BigEndian.AppendUint32(jobs[:count:count], claimed), padding...), false
		if n := allocated(func() { _, taken = realis.ScanJobs(jobsMethod, reply) }); taken || n > 2*size {
			t.Errorf("%d summaries: taken is %t, and %d bytes cost %d", claimed, taken, len(reply), n)
		}
	}
}

func TestAScanAllocatesLittleForEachTask(t *testing.T) {
	for _, jobs := range []int{10, 1000} {
		for _, failed := range []bool{false, true} {
			reply := encodeReply(tasksMethod, tasksResult(frameworkTasks(jobs, 1000/jobs, failed)...))
			if n := testing.AllocsPerRun(1, func() { realis.ScanTasks(tasksMethod, reply) }); n > 3000 || n < 1000 {
				t.Errorf("1,000 tasks in %d jobs take %v allocations", jobs, n)
			}
		}
	}
	reply := encodeReply(jobsMethod, summariesResult(frameworkSummaries(100)...))
	scan := func() { realis.ScanJobs(jobsMethod, reply) }
	if n := min(allocated(scan), allocated(scan), allocated(scan)); n > uint64(len(reply))/10 {
		t.Errorf("a summary of %d bytes costs %d", len(reply), n)
	}
}

func TestAKeptStringKeepsLittleElse(t *testing.T) {
	live := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // which empties pools
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	reply := encodeReply(tasksMethod, tasksResult(frameworkTasks(5, 100, true)...))
	c := replying(t, &reply)
	var kept []string
	before := live()
	for i := range 20 {
		task := must(c.PollTasks(t.Context(), testKey.Query())).Tasks[i]
		kept = append(kept, task.ID, task.Job.Name, task.Host, task.Label("substorm.uid"), task.Ports[0].Name, task.Events[4].Message)
	}
	if grown := live() - before; grown > len(reply)/2 {
		t.Errorf("strings of 20 tasks, from replies of %d bytes, keep %d", len(reply), grown)
	}
	runtime.KeepAlive(kept)
}

func TestPollsReadTheSameInBothProtocols(t *testing.T) {
	replacement := wireTask("b", 3, pending, running)
	replacement.AncestorId, replacement.TaskEvents[1].Message = new("a"), new("Task is healthy.")
	assigned := replacement.AssignedTask
	assigned.SlaveHost, assigned.AssignedPorts = new("agent-1"), map[string]int32{"rpc": 31001, "http": 31002}
	assigned.Task.Metadata = []*aurora.Metadata{{Key: "k", Value: "2"}, {Key: "k", Value: "1"}}
	wantTask := realis.TaskState{
		ID: "b", Job: testKey, Instance: 3, Status: realis.StatusRunning, Host: "agent-1", AncestorID: "a",
		Ports: []realis.Port{{Name: "http", Number: 31002}, {Name: "rpc", Number: 31001}},
		Events: []realis.TaskEvent{
			{Time: time.UnixMilli(1000), Status: realis.StatusPending},
			{Time: time.UnixMilli(1001), Status: realis.StatusRunning, Message: "Task is healthy."},
		},
		Metadata: []realis.Label{{Key: "k", Value: "2"}, {Key: "k", Value: "1"}},
	}
	summary := &aurora.JobSummary{
		Job:   must(testJob().Thrift()),
		Stats: &aurora.JobStats{PendingTaskCount: 1, ActiveTaskCount: 2, FinishedTaskCount: 3, FailedTaskCount: 4},
	}
	wantJob := realis.JobCounts{Key: testKey, Pending: 1, Active: 2, Finished: 3, Failed: 4}

	var reply []byte
	c := replying(t, &reply)
	for _, encode := range []func(string, *aurora.Response) []byte{encodeReply, encodeJSONReply} {
		reply = encode(tasksMethod, tasksResult(replacement))
		tasks := must(c.PollTasks(t.Context(), testKey.Query()))
		if diff := cmp.Diff(realis.TaskPoll{Tasks: []realis.TaskState{wantTask}, Bytes: len(reply)}, tasks); diff != "" {
			t.Fatal(diff)
		}
		if task := tasks.Tasks[0]; task.Label("k") != "2" || task.Label("other") != "" {
			t.Errorf("the labels are %q and %q", task.Label("k"), task.Label("other"))
		}
		reply = encode(jobsMethod, summariesResult(summary))
		if diff := cmp.Diff(realis.JobPoll{Jobs: []realis.JobCounts{wantJob}, Bytes: len(reply)}, must(c.PollJobs(t.Context(), "www"))); diff != "" {
			t.Error(diff)
		}
	}
}

func TestPollsFailAsOtherReadsDo(t *testing.T) {
	var reply []byte
	c := replying(t, &reply)
	for method, poll := range map[string]func() error{
		tasksMethod: func() error { return second(c.PollTasks(t.Context(), testKey.Query())) },
		jobsMethod:  func() error { return second(c.PollJobs(t.Context(), "www")) },
	} {
		refusal := success(method)
		refusal.ResponseCode = aurora.ResponseCode_INVALID_REQUEST
		reply = encodeReply(method, refusal)
		wantKind(t, poll(), errRefused)
		whole := encodeReply(method, success(method))
		for _, reply = range [][]byte{
			whole[:len(whole)-1],
			encodeReply("getJobs", success(method)),
			encodeReply(method, success("getJobs")),
			encodeReply(method, coded(aurora.ResponseCode_OK)),
			encodeReply(method, tasksResult(&aurora.ScheduledTask{})),
			encodeReply(method, summariesResult(&aurora.JobSummary{})),
		} {
			wantKind(t, poll(), realis.ErrUnavailable, realis.ErrBadReply)
		}
	}
	wantKind(t, second(c.PollTasks(t.Context(), realis.Query{})), realis.ErrInvalid)
	wantKind(t, second(c.PollJobs(t.Context(), "")), realis.ErrInvalid)
	if none := must(c.PollTasks(t.Context(), realis.Query{Role: "www", Instances: []int{}})); none.Tasks != nil || none.Bytes != 0 {
		t.Errorf("a query that matches nothing gives %v", none)
	}
}

func TestAPollOutlastsRedirectsRetriesAndACrash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reply := encodeReply("getTasksStatus", tasksResult(frameworkTasks(2, 50, false)...))
		answers := []http.HandlerFunc{
			noLeader,
			page(http.StatusOK, string(encodeReply(tasksMethod, coded(aurora.ResponseCode_ERROR_TRANSIENT)))),
			page(http.StatusInternalServerError, "a task has no executor"),
			func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Length", fmt.Sprint(len(reply)))
				page(http.StatusOK, string(reply[:len(reply)/2]))(w, r)
			},
			func(w http.ResponseWriter, r *http.Request) {
				readRPC(r)
				w.Header().Set("Content-Encoding", "gzip")
				_, _ = w.Write(gzipped(reply))
			},
		}
		n := newNetwork(t)
		n.serve("standby:8081", redirectTo("http://leader:8081/api"))
		n.serve("leader:8081", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			answer := answers[0]
			answers = answers[1:]
			answer(w, r)
		}))
		poll, err := n.client(realis.Config{Cluster: "standby"}).PollTasks(t.Context(), testKey.Query())
		if err != nil || len(poll.Tasks) != 100 || poll.Bytes != len(reply) {
			t.Errorf("read %d tasks in %d of %d bytes: %v", len(poll.Tasks), poll.Bytes, len(reply), err)
		}
	})
}

func TestRepliesOfEverySizeArriveWhole(t *testing.T) {
	slow.Test(t)
	var reply []byte
	c := replying(t, &reply)
	task := wireTask("t", 0, pending)
	task.TaskEvents[0].Message = new("")
	overhead := len(encodeReply(tasksMethod, tasksResult(task)))
	var got, want []string
	for i, size := range []int{4<<10 - 1, 4 << 10, 4<<10 + 1, 32 << 10, 2<<20 + 1, 16<<20 + 1, 1000} {
		want = append(want, strings.Repeat(string(rune('a'+i)), size-overhead))
		task.TaskEvents[0].Message = &want[i]
		reply = encodeReply(tasksMethod, tasksResult(task))
		got = append(got, must(c.PollTasks(t.Context(), testKey.Query())).Tasks[0].Events[0].Message)
	}
	if !slices.Equal(got, want) {
		t.Error("a message was cut, or overwritten by a later reply")
	}
}

func TestATaskStateHasATasksNamesInJSON(t *testing.T) {
	for field := range reflect.TypeFor[realis.TaskState]().Fields() {
		if twin, ok := reflect.TypeFor[realis.Task]().FieldByName(field.Name); ok && twin.Tag != field.Tag {
			t.Errorf("%s is %s, and in a Task %s", field.Name, field.Tag, twin.Tag)
		}
	}
}
