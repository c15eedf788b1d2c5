package local_test

import (
	"testing"

	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

func TestRoomCountsTheExecutorAndNamesWhatRunsOut(t *testing.T) {
	config := local.Config{Agents: 2, CPUs: 2.5, Memory: 1 << 30, GPUs: 1}
	other := realis.Job{Instances: 3, Task: realis.TaskConfig{Resources: realis.Resources{CPU: 1}}}
	for _, c := range []struct {
		task     realis.Resources
		beside   []realis.Job
		tasks    int
		scarcest string
	}{
		{realis.Resources{CPU: 1}, nil, 4, "cpu"},
		{realis.Resources{CPU: 1.001}, nil, 2, "cpu"},
		{realis.Resources{CPU: 1}, []realis.Job{other}, 1, "cpu"},
		{realis.Resources{CPU: 1}, []realis.Job{other, other}, 0, "cpu"},
		{realis.Resources{RAMMB: 897}, nil, 0, "memory"},
		{realis.Resources{GPU: 1}, nil, 2, "gpu"},
	} {
		if tasks, scarcest := config.Room(c.task, c.beside...); tasks != c.tasks || scarcest != c.scarcest {
			t.Errorf("%+v beside %d jobs: got %d by %s, want %d by %s", c.task, len(c.beside), tasks, scarcest, c.tasks, c.scarcest)
		}
	}
}

func TestAgentsMeetingGoesByTheirAttributes(t *testing.T) {
	config := local.Config{Agents: 3, Attributes: []map[string]string{{"zone": "east"}, {"zone": "west"}}}
	for want, constraints := range [][]realis.Constraint{
		{{Name: "zone", Values: []string{"north"}}},
		{{Name: "zone", Limit: 5}, {Name: "host", Values: []string{"agent-0"}, Negated: true}},
		{{Name: "zone", Values: []string{"east"}, Negated: true}},
		nil,
	} {
		if got := config.AgentsMeeting(constraints...); got != want {
			t.Errorf("%+v: got %d agents, want %d", constraints, got, want)
		}
	}
}
