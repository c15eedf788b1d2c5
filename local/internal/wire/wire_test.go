package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/apache/thrift/lib/go/thrift"

	"github.com/substorm-dev/substorm/internal/testkit/exchanges"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/realis/aurora"
)

func TestShapesAgreeWithAurorasSchema(t *testing.T) {
	var schema struct {
		Structs, Unions map[string][]struct{ Name, Type string }
	}
	if err := json.Unmarshal(exchanges.Schema(), &schema); err != nil {
		t.Fatal(err)
	}
	visited := map[string]bool{}
	var visit func(reflect.Type)
	visit = func(goType reflect.Type) {
		if kind := goType.Kind(); kind == reflect.Pointer || kind == reflect.Slice {
			visit(goType.Elem())
		}
		name := strings.TrimSuffix(goType.Name(), "_")
		if goType.Kind() != reflect.Struct || visited[name] {
			return
		}
		visited[name] = true
		s := shapeOf(goType)
		if s.union != (schema.Unions[name] != nil) {
			t.Errorf("%s: union is %t", name, s.union)
		}
		for _, f := range s.fields {
			for _, want := range schema.Structs[name] {
				if want.Name == f.name && strings.HasPrefix(want.Type, "list<") != (f.kind == thrift.LIST) {
					t.Errorf("%s.%s is %v, want %s", name, f.name, f.kind, want.Type)
				}
			}
			visit(goType.Field(f.index).Type)
		}
	}
	visit(reflect.TypeFor[aurora.Response]())
	if len(visited) < 70 {
		t.Errorf("only %d structs were visited", len(visited))
	}
}

type result = aurora.AuroraAdminSnapshotResult

func encode(t testing.TB, r Reply, p Protocol) []byte {
	var out bytes.Buffer
	if err := r.Write(&out, p); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func read(t testing.TB, p Protocol, body []byte, into thrift.TStruct) error {
	m, err := Open(t.Context(), p, body)
	if err == nil {
		_, err = m.Read(into)
	}
	return err
}

func TestTheGeneratedCodeReadsAwkwardValues(t *testing.T) {
	text := "quote\" slash\\ / \x00\x1f\b\f\n\r\t é 😀 \u2028 <&>"
	config := &aurora.TaskConfig{
		Priority: math.MinInt32, TaskLinks: map[string]string{text: text, "": ""}, IsService: true,
		Resources: []*aurora.Resource{{NumCpus: new(1e-9)}, {NumCpus: new(2.0)}, {NumCpus: new(1e300)}, {NumCpus: new(math.Inf(1))}, {RamMb: new(int64(math.MaxInt64))}},
	}
	task := &aurora.ScheduledTask{AssignedTask: &aurora.AssignedTask{TaskId: text, Task: config}}
	want := &aurora.Response{Result_: &aurora.Result_{ScheduleStatusResult_: &aurora.ScheduleStatusResult_{Tasks: []*aurora.ScheduledTask{task, task}}}}
	for _, p := range []Protocol{JSON, Binary} {
		m, err := Open(t.Context(), p, encode(t, Reply{Method: "getTasksStatus", Seq: -7, Response: want}, p))
		if err != nil {
			t.Fatal(err)
		}
		var got result
		if err := got.Read(t.Context(), m.in); err != nil || !got.Success.Equals(want) || m.Seq != -7 {
			t.Errorf("protocol %d: got %v, %v", p, got.Success, err)
		}
	}
}

func TestRepliesAreAurorasByteForByte(t *testing.T) {
	compared := 0
	for _, step := range exchanges.Load("binary-pairs").Steps {
		// Tier settings are a map of several entries, which Java writes in the order of their hashes.
		if step.BinaryReply == nil || step.Method == "getTierConfigs" {
			continue
		}
		m, err := Open(t.Context(), Binary, step.BinaryReply)
		if err != nil {
			t.Fatal(err)
		}
		var recorded result
		if err := recorded.Read(t.Context(), m.in); err != nil {
			t.Fatal(err)
		}
		if got := encode(t, Reply{Method: m.Method, Seq: m.Seq, Response: recorded.Success}, Binary); !bytes.Equal(got, step.BinaryReply) {
			t.Errorf("%s:\n got %q\nwant %q", m.Method, got, step.BinaryReply)
		}
		compared++
	}
	if compared < 8 {
		t.Errorf("only %d replies were compared", compared)
	}
}

func TestALargeReplyOutgrowsTheBuffersIntact(t *testing.T) {
	slow.Test(t)
	var tasks []*aurora.ScheduledTask
	for i := range 60 {
		config := &aurora.TaskConfig{Priority: int32(i), ExecutorConfig: &aurora.ExecutorConfig{Data: new(strings.Repeat("x", cacheBytes/20))}}
		tasks = append(tasks, &aurora.ScheduledTask{AssignedTask: &aurora.AssignedTask{Task: config}})
		tasks = append(tasks, tasks[len(tasks)/2])
	}
	want := &aurora.Response{Result_: &aurora.Result_{ScheduleStatusResult_: &aurora.ScheduleStatusResult_{Tasks: tasks}}}
	var got result
	if err := read(t, Binary, encode(t, Reply{Response: want}, Binary), &got); err != nil || !got.Success.Equals(want) {
		t.Errorf("the reply differs: %v", err)
	}
}

func TestSetsLoseOrderAndDuplicates(t *testing.T) {
	var a, b aurora.ReadOnlySchedulerGetTasksStatusArgs
	err := read(t, JSON, []byte(`[1,"m",1,1,{"1":{"rec":{"4":{"set":["str",3,"y","x","y"]},"5":{"set":["i32",0]}}}}]`), &a)
	_, errPlain := ReadPlain([]byte(`{"query": {"taskIds": ["x", "y"], "statuses": [], "role": null}}`), &b)
	if err := errors.Join(err, errPlain); err != nil || !reflect.DeepEqual(a, b) || a.Query.Statuses == nil || a.Query.JobKeys != nil {
		t.Errorf("got %v and %v, %v", a.Query, b.Query, err)
	}
}

// FuzzRead checks that no input panics, and that whatever is read survives every encoding.
func FuzzRead(f *testing.F) {
	for _, scenario := range []string{"binary-pairs", "config-rewrite", "update-rolling", "summaries", "quota"} {
		for _, step := range exchanges.Load(scenario).Steps {
			f.Add([]byte(step.Reply))
			if step.BinaryReply != nil {
				f.Add(step.BinaryReply)
			}
		}
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var first result
		if read(t, JSON, body, &first) != nil {
			if first = (result{}); read(t, Binary, body, &first) != nil {
				return
			}
		}
		if first.Success == nil {
			return
		}
		want := encode(t, Reply{Response: first.Success}, JSON)
		for _, p := range []Protocol{JSON, Binary} {
			var again result
			// An enum that was absent is written as 0, which some enums lack.
			if err := read(t, p, encode(t, Reply{Response: first.Success}, p), &again); err != nil && !errors.Is(err, ErrUnknownValue) {
				t.Fatalf("protocol %d: %v", p, err)
			}
			if got := encode(t, Reply{Response: again.Success}, JSON); !bytes.Equal(got, want) {
				t.Fatalf("protocol %d:\n got %s\nwant %s", p, got, want)
			}
		}
		if plain := Plain(first.Success, false); !json.Valid(plain) {
			t.Fatalf("not JSON: %s", plain)
		}
	})
}
