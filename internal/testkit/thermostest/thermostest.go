// Package thermostest gives tests what was recorded from real Thermos 0.22.
package thermostest

import (
	"cmp"
	"embed"
	"encoding/json"
	"io/fs"
	"testing"
)

//go:embed all:testdata
var recordings embed.FS

// Read decodes the recording at a path such as "client/full.json".
func Read[T any](t testing.TB, name string) T {
	t.Helper()
	var value T
	data, err := recordings.ReadFile("testdata/" + name)
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	if err != nil {
		t.Fatalf("recording %s: %v", name, err)
	}
	return value
}

// Launch is a document and what the scheduler assigned to its task.
type Launch struct {
	Executor    json.RawMessage
	ExecutorRaw string `json:"executor_raw"`
	TaskID      string `json:"task_id"`
	Hostname    string
	Instance    int
	Ports       map[string]int
}

// Data is the executor data of the launch.
func (l Launch) Data() string { return cmp.Or(string(l.Executor), l.ExecutorRaw) }

// Case is one launch and its outcome.
type Case struct {
	Launch
	Name, Shows string
	// KillAfter, if set, has the task killed once it is running and its trace holds the text.
	KillAfter *struct{ Trace string } `json:"kill_after"`
	Observed  struct {
		Statuses  []Status
		Processes map[string][]Run
		// Trace is the file "trace" in the sandbox at the end, if there is one.
		Trace   *string
		Crashed bool `json:"executor_crashed"`
	}
}

// Status is one status update.
type Status struct{ State, Message string }

// Run is one run of a process.
type Run struct {
	State    string
	ExitCode int `json:"exit_code"`
}

// Cases returns every recorded case.
func Cases(t testing.TB) []Case {
	t.Helper()
	entries, err := fs.ReadDir(recordings, "testdata/cases")
	if err != nil {
		t.Fatal(err)
	}
	var cases []Case
	for _, entry := range entries {
		cases = append(cases, Read[Case](t, "cases/"+entry.Name()))
	}
	return cases
}
