// Package exchanges holds conversations recorded with a real Aurora 0.27.0
// scheduler whose Mesos was simulated. Tests replay them in both directions:
// the client must send equivalent requests and read the recorded replies, and
// the embedded scheduler must give the recorded answers.
//
// The files are embedded, so a file that does not parse is a defect in this
// package and the loaders panic on it.
package exchanges

import (
	"bytes"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"strings"
)

//go:embed testdata
var files embed.FS

// Scenario is one conversation, which starts with an empty scheduler.
type Scenario struct {
	Name   string
	About  string
	Aurora string // the scheduler's version
	Quirk  bool   // it shows a defect that a compatible server need not copy
	// Flags are the scheduler flags that differ from the defaults.
	Flags  map[string]json.RawMessage
	Agents []Agent
	Steps  []Step `json:"-"`
}

// Agent is a simulated Mesos agent.
type Agent struct {
	Host       string
	CPUs       float64
	RAMMB      int64
	DiskMB     int64
	GPUs       int64
	Ports      [2]int32
	Attributes map[string]string
}

// Kind says what a Step does, and so which of its fields are set.
type Kind string

// The kinds of step.
const (
	RPC        Kind = "rpc"
	Event      Kind = "event"
	Wait       Kind = "wait"
	WaitUpdate Kind = "waitUpdate"
	WaitHost   Kind = "waitHost"
	Sleep      Kind = "sleep"
	HTTP       Kind = "http"
)

// Step is one line of a recording.
type Step struct {
	Kind Kind `json:"step"`
	Line int  `json:"-"` // in the file, from 1
	Note string

	// RPC. Request and Reply are Thrift JSON as it crossed the wire; Code and
	// Details repeat the reply. Compare is "code" or "count" when only that
	// much of the reply is stable. IDs explains the generated ids in Request.
	Method        string
	Request       json.RawMessage
	Reply         json.RawMessage
	Code          string
	Details       []string
	Compare       string
	IDs           map[string]ID
	BinaryRequest []byte
	BinaryReply   []byte

	// Event. For "status", Mesos reports State, Message and Reason for the
	// newest (or Nth) task of Job and Instance. "holdKills", "holdLaunches"
	// and "holdOffers" take On. "leaderCrashes", "leaderNodesExpire" and
	// "standbyLeads" take nothing.
	Event    string
	Job      string // role/environment/name; also for Wait
	Instance int32
	Nth      *int
	State    string
	Message  string
	Reason   string
	On       bool

	// Wait lasts until Job has exactly Instances: for each instance id, the
	// statuses of all its tasks, oldest first.
	Instances map[int32][]string
	TookMs    int

	// WaitUpdate lasts until the Update-th update started has UpdateStatus.
	Update       int
	UpdateStatus string `json:"-"`

	// WaitHost lasts until Host has Mode.
	Host string
	Mode string

	// Sleep.
	Ms int

	// HTTP. Server is "leader" or "standby" where there are two. Body and
	// ReplyBody hold the bytes whether they were recorded as text or as base64;
	// ReplyOmitted says what kind of body was left out.
	Server       string
	Verb         string
	Path         string
	Headers      map[string]string
	Body         []byte `json:"-"`
	Status       int    `json:"-"`
	ReplyHeaders map[string]string
	ReplyBody    []byte `json:"-"`
	ReplyOmitted string
}

// ID is what a generated id stands for: the Nth task (from 0, oldest first) of
// an instance, the n-th update started, or the newest backup.
type ID struct {
	Job      string
	Instance int32
	Nth      int
	Update   *int
	Backup   *int
}

// Names lists the scenarios in alphabetical order.
func Names() []string {
	names := must(fs.Glob(files, "testdata/*.jsonl"))
	for i, name := range names {
		names[i] = strings.TrimSuffix(path.Base(name), ".jsonl")
	}
	return names
}

// All loads every scenario.
func All() []Scenario {
	var all []Scenario
	for _, name := range Names() {
		all = append(all, Load(name))
	}
	return all
}

// Load returns the named scenario.
func Load(name string) Scenario {
	lines := bytes.Split(bytes.TrimSpace(must(files.ReadFile("testdata/"+name+".jsonl"))), []byte("\n"))
	s := decode[struct {
		Step string
		Scenario
	}](lines[0]).Scenario
	for i, line := range lines[1:] {
		step := decodeStep(line)
		step.Line = i + 2
		s.Steps = append(s.Steps, step)
	}
	return s
}

func decodeStep(line []byte) Step {
	raw := decode[struct {
		Step
		Status          json.RawMessage
		Body            string
		BodyBase64      []byte
		ReplyBody       string
		ReplyBodyBase64 []byte
	}](line)
	step := raw.Step
	switch step.Kind {
	case WaitUpdate:
		step.UpdateStatus = decode[string](raw.Status)
	case HTTP:
		step.Status = decode[int](raw.Status)
		step.Body = append(raw.BodyBase64, raw.Body...)                //nolint:gocritic // one of the two is empty
		step.ReplyBody = append(raw.ReplyBodyBase64, raw.ReplyBody...) //nolint:gocritic // one of the two is empty
	}
	return step
}

// ZooKeeperRecord is what the schedulers' nodes looked like around failovers.
type ZooKeeperRecord struct {
	Aurora string
	Dumps  []struct {
		When  string
		Nodes []struct {
			Path      string
			Ephemeral bool
			Data      string
		}
	}
	// StandbyTimelines has what a standby answered, by how the leader went away.
	StandbyTimelines map[string][]struct {
		Ms           int
		API          int
		Location     string
		Code         string
		LeaderHealth int
		Members      int
		Locks        int
	}
}

// ZooKeeper returns the recorded node dumps and failover timelines.
func ZooKeeper() ZooKeeperRecord {
	return decode[ZooKeeperRecord](must(files.ReadFile("testdata/zookeeper.json")))
}

// Schema returns the scheduler's own description of its API, as JSON: enums,
// structs, unions, services and constants.
func Schema() []byte {
	return must(files.ReadFile("testdata/schema.json"))
}

func decode[T any](data []byte) T {
	var v T
	d := json.NewDecoder(bytes.NewReader(data))
	d.DisallowUnknownFields()
	err := d.Decode(&v)
	return must(v, err)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(fmt.Errorf("exchanges: %w", err))
	}
	return v
}
