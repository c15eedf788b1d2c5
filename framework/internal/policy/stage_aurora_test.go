package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/realis"
)

// carryOut sends what a step has asked for to the scenario's Aurora.
func (s *stage) carryOut(out *policy.Output) {
	for _, query := range out.ExitQueries {
		s.exits[query] = time.Time{}
	}
	for _, kill := range out.Kills {
		s.kill(s.job(kill.Job), kill)
	}
	for _, name := range out.Fences {
		if s.refusesFences {
			s.say("> fence job %d: refused", s.job(name).number)
			s.results = append(s.results, policy.Result{Job: name, Kind: policy.FenceRefused})
		} else {
			s.say("> fence job %d", s.job(name).number)
			s.results = append(s.results, policy.Result{Job: name, Kind: policy.FenceAccepted})
		}
	}
	for _, launch := range out.Launches {
		j := &job{Launch: launch, number: len(s.jobs)}
		s.jobs = append(s.jobs, j)
		s.launch(j)
	}
}

func (s *stage) launch(j *job) {
	var instances []int
	for i := range j.Count {
		instances = append(instances, i)
	}
	s.say("> launch job %d: %s%s", j.number, j.names(instances), s.describeVersion(j.Launch))
	fate := s.nextLaunch
	s.nextLaunch = ""
	answers := map[string]policy.ResultKind{"": policy.Created, "is refused": policy.Refused, "is over quota": policy.OverQuota}
	kind, answered := answers[fate]
	switch {
	case answered:
		s.results = append(s.results, policy.Result{Job: j.Name, Kind: kind})
	case fate != "is lost" && fate != "lands with no reply":
		s.t.Fatalf("no launch %s", fate)
	}
	if fate == "" || fate == "lands with no reply" {
		for _, instance := range instances {
			s.create(j, instance, "")
		}
	}
}

// create adds a task, which runs at once unless the cluster is full.
func (s *stage) create(j *job, instance int, ancestor string) {
	t := realis.TaskState{ID: fmt.Sprint(j.Name, "-", len(j.tasks)), Instance: instance, AncestorID: ancestor}
	s.setStatus(&t, realis.StatusPending, "")
	if !s.full {
		s.setStatus(&t, realis.StatusRunning, "")
	}
	j.tasks = append(j.tasks, t)
}

func (s *stage) kill(j *job, kill policy.Kill) {
	if kill.Whole {
		s.say("> kill all of job %d", j.number)
	} else {
		s.say("> kill in job %d: %s", j.number, j.names(kill.Instances))
	}
	for i := range j.tasks {
		if t := &j.tasks[i]; !t.Status.Terminal() && (kill.Whole || slices.Contains(kill.Instances, t.Instance)) {
			s.setStatus(t, realis.StatusKilling, kill.Message)
		}
	}
	s.results = append(s.results, policy.Result{Job: j.Name, Kind: policy.KillAccepted, Instances: kill.Instances})
}

// finishKills ends the tasks that were told to at an earlier moment.
func (s *stage) finishKills() {
	for _, j := range s.jobs {
		for i := range j.tasks {
			if j.tasks[i].Status == realis.StatusKilling {
				s.setStatus(&j.tasks[i], realis.StatusKilled, "")
			}
		}
	}
}

// move gives a status to the active Aurora task of ROLE/INDEX.
func (s *stage) move(name string, status realis.Status, message string) (*job, realis.TaskState) {
	for _, j := range slices.Backward(s.jobs) {
		for i := range j.tasks {
			if t := &j.tasks[i]; !t.Status.Terminal() && j.names([]int{t.Instance}) == name {
				s.setStatus(t, status, message)
				return j, *t
			}
		}
	}
	s.t.Fatalf("%s is not active", name)
	return nil, realis.TaskState{}
}

func (s *stage) setStatus(t *realis.TaskState, status realis.Status, message string) {
	if status == realis.StatusRunning {
		t.Host = "agent"
	}
	t.Status = status
	t.Events = append(t.Events, realis.TaskEvent{Time: s.now, Status: status, Message: message})
}

func (s *stage) job(name string) *job {
	return s.jobs[slices.IndexFunc(s.jobs, func(j *job) bool { return j.Name == name })]
}

func (j *job) names(instances []int) string {
	var names []string
	for _, instance := range instances {
		names = append(names, taskName(j.TaskRole, j.FirstIndex+instance))
	}
	return strings.Join(names, " ")
}
