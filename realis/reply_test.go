package realis_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/apache/thrift/lib/go/thrift"

	"github.com/substorm-dev/substorm/internal/testkit/exchanges"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/realis/aurora"
)

// replying returns a client that gets *body for every request.
func replying(t testing.TB, body *[]byte) *realis.Client {
	return newClient(t, realis.Config{Cluster: "a", RetryFor: -1, Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(*body)), Request: r}, nil
	})})
}

func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// taskList returns a binary reply that claims n tasks, with the given bytes for them.
func taskList(method string, n uint32, elements []byte) []byte {
	empty := encodeReply(method, tasksResult())
	header := []byte{byte(thrift.LIST), 0, 1, byte(thrift.STRUCT), 0, 0, 0, 0}
	before, after, _ := bytes.Cut(empty, header)
	return slices.Concat(before, binary.BigEndian.AppendUint32(header[:4], n), elements, after)
}

func TestBadRepliesAreErrorsAndCostLittle(t *testing.T) {
	const start = `[1,"getTasksStatus",2,1,{"0":{"rec":{"1":{"i32":1},`
	var body []byte
	c := replying(t, &body)
	body = taskList("getTasksStatus", 0, nil)
	must(c.TasksWithConfigs(t.Context(), testKey.Query()))

	for name, bad := range map[string][]byte{
		"nothing":                   {},
		"a page":                    []byte("<!DOCTYPE html><title>Sign in</title>"),
		"other JSON":                []byte(`[{"error":"no"}]`),
		"another method's reply":    encodeReply("getJobs", tasksResult()),
		"the request itself":        encode("getTasksStatus", thrift.CALL, &aurora.ReadOnlySchedulerGetTasksStatusArgs{}),
		"an exception":              encode("getTasksStatus", thrift.EXCEPTION, thrift.NewTApplicationException(thrift.INTERNAL_ERROR, "oops")),
		"no response":               encodeReply("getTasksStatus", nil),
		"no code":                   []byte(`[1,"getTasksStatus",2,1,{"0":{"rec":{}}}]`),
		"no result":                 encodeReply("getTasksStatus", coded(aurora.ResponseCode_OK)),
		"another result":            encodeReply("getTasksStatus", success("getJobs")),
		"no list":                   []byte(start + `"3":{"rec":{"3":{"rec":{}}}}}}}]`),
		"a task with nothing in it": taskList("getTasksStatus", 1, []byte{0}),
		"two billion tasks":         taskList("getTasksStatus", 1<<31-1, nil),
		"a negative count":          taskList("getTasksStatus", 1<<32-1, nil),
		"a million empty tasks":     taskList("getTasksStatus", 1<<20, make([]byte, 1<<20)),
		"a huge string":             []byte("\x80\x01\x00\x02\x7f\xff\xff\xffget"),
		"a huge JSON list":          []byte(start + `"3":{"rec":{"3":{"rec":{"1":{"lst":["rec",2000000000]}}}}}}}}]`),
		"a huge JSON map":           []byte(start + `"9":{"map":["str","str",2000000000,{}]}}}}]`),
		"endless nesting":           taskList("getTasksStatus", 1, bytes.Repeat([]byte{byte(thrift.STRUCT), 0, 99}, 300_000)),
		"endless JSON nesting":      []byte(start + strings.Repeat(`"9":{"rec":{`, 80_000)),
	} {
		t.Run(name, func(t *testing.T) {
			body = bad
			var err error
			if n := allocated(func() { _, err = c.TasksWithConfigs(t.Context(), testKey.Query()) }); n > 16<<20 {
				t.Errorf("%d bytes of reply cost %d", len(bad), n)
			}
			if wantKind(t, err, realis.ErrUnavailable, realis.ErrBadReply); len(err.Error()) > 500 {
				t.Errorf("the error has %d bytes", len(err.Error()))
			}
		})
	}
}

func TestASuccessWithoutItsResultIsNeverAnEmptyAnswer(t *testing.T) {
	var body []byte
	c := replying(t, &body)
	for method, m := range methods {
		if body = encodeReply(method, coded(aurora.ResponseCode_OK)); success(method).Result_ != nil {
			wantIs(t, m.call(t.Context(), c), realis.ErrBadReply)
		}
	}
}

func TestAnUnknownMethodIsARefusal(t *testing.T) {
	body := encode("slaDrainHosts", thrift.EXCEPTION, thrift.NewTApplicationException(thrift.UNKNOWN_METHOD, "Invalid method name"))
	wantKind(t, methods["slaDrainHosts"].call(t.Context(), replying(t, &body)), errRefused)
}

func gzipped(data []byte) []byte {
	var packed bytes.Buffer
	z := gzip.NewWriter(&packed)
	must(z.Write(data))
	must(0, z.Close())
	return packed.Bytes()
}

func TestRepliesAreUnpackedAndBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		task := wireTask("t", 0, pending)
		task.AssignedTask.Task.ExecutorConfig.Data = new(strings.Repeat("x", 1<<20))
		packed := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Accept-Encoding") != "gzip" {
				t.Error("the client does not ask for gzip")
			}
			w.Header().Set("Content-Encoding", "gzip")
			_, _ = w.Write(gzipped(encodeReply(readRPC(r).method, tasksResult(task))))
		})
		tasks := must(clientOf(t, packed, realis.Config{}).TasksWithConfigs(t.Context(), testKey.Query()))
		if len(tasks) != 1 || len(tasks[0].Config.Executor.Data) != 1<<20 {
			t.Errorf("read %d tasks", len(tasks))
		}
		endless := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = w.Write(bytes.Repeat([]byte{0x80}, 1<<16))
			}
		})
		for _, scheduler := range []http.Handler{packed, endless} {
			_, err := clientOf(t, scheduler, realis.Config{MaxReplyBytes: 1 << 20}).TasksWithConfigs(t.Context(), testKey.Query())
			if wantKind(t, err, realis.ErrUnavailable, realis.ErrBadReply); !strings.Contains(err.Error(), "limit of 1048576 bytes") {
				t.Error(err)
			}
		}
	})
}

func TestDamagedGzipIsABadReply(t *testing.T) {
	packed := gzipped(encodeReply(tasksMethod, tasksResult(wireTask("t", 0, pending))))
	wrongSum := bytes.Clone(packed)
	wrongSum[len(packed)-8]++
	for _, body := range [][]byte{nil, []byte("it is not gzip"), packed[:len(packed)-4], wrongSum} {
		scheduler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			page(http.StatusOK, string(body))(w, r)
		})
		_, err := clientOf(t, scheduler, realis.Config{RetryFor: -1}).PollTasks(t.Context(), testKey.Query())
		wantKind(t, err, realis.ErrUnavailable, realis.ErrBadReply)
	}
}

// recordedReplies returns, for each method that has a result, its longest reply in each protocol.
func recordedReplies() map[string][2][]byte {
	longest := map[string][2][]byte{}
	for _, scenario := range exchanges.All() {
		for _, step := range scenario.Steps {
			if step.Kind == exchanges.RPC && step.Code == "OK" && success(step.Method).Result_ != nil &&
				len(step.Reply) > len(longest[step.Method][0]) && len(step.Reply) < 4000 {
				response := decode[aurora.ReadOnlySchedulerGetJobsResult](step.Reply).Success
				longest[step.Method] = [2][]byte{step.Reply, encodeReply(step.Method, response)}
			}
		}
	}
	return longest
}

func TestDamagedRecordedReplies(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	var body []byte
	c := replying(t, &body)
	for method, replies := range recordedReplies() {
		random := rand.New(rand.NewPCG(1, 2))
		for _, reply := range replies {
			for n := len(reply) - 1; n >= 0; n -= 1 + len(reply)/50 {
				body = reply[:n]
				if err := methods[method].call(t.Context(), c); !errors.Is(err, realis.ErrBadReply) {
					t.Fatalf("%s cut to %d of %d bytes gives %v", method, n, len(reply), err)
				}
			}
			for range 50 {
				body = slices.Clone(reply)
				body[random.IntN(len(body))] = byte(random.Uint32())
				wantAnAnswerOrAnError(t, c, method)
			}
		}
	}
}

func wantAnAnswerOrAnError(t *testing.T, c *realis.Client, method string) {
	err := methods[method].call(t.Context(), c)
	_, failed := errors.AsType[*realis.CallError](err)
	_, refused := errors.AsType[*realis.SchedulerError](err)
	if err != nil && !failed && !refused && !errors.Is(err, realis.ErrNotFound) && method != "startJobUpdate" { // whose call checks the key
		t.Errorf("%s: %v", method, err)
	}
}

func FuzzReply(f *testing.F) {
	for method, replies := range recordedReplies() {
		f.Add(method, replies[0])
		f.Add(method, replies[1])
	}
	f.Fuzz(func(t *testing.T, method string, body []byte) {
		if _, known := methods[method]; known {
			wantAnAnswerOrAnError(t, replying(t, &body), method)
		}
	})
}
