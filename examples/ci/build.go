package main

import (
	"cmp"
	"context"
	"regexp"
	"time"

	"github.com/substorm-dev/substorm/framework"
)

// A build is what a user asks for: steps that run in order in one directory.
type build struct {
	Steps []step `json:"steps"`
	// Service is something that the steps need, such as a database. It should listen on $PORT_MAIN.
	// The steps start once it is ready, and find it at $FB_SERVICE_ADDRESSES.
	Service *service `json:"service"`
	// TimeoutSeconds limits all the steps together. The default is an hour.
	TimeoutSeconds *int `json:"timeoutSeconds"`
}

type step struct {
	Name           string `json:"name"`
	Run            string `json:"run"`
	TimeoutSeconds *int   `json:"timeoutSeconds"`
}

type service struct {
	Run string `json:"run"`
	// Ready is a command that succeeds while the service works.
	Ready string `json:"ready"`
}

// spec makes the steps the processes of one task, which alone decides the verdict.
// The service is a task of its own, and is stopped when they are over.
func (b build) spec() framework.FrameworkSpec {
	steps := framework.TaskRole{
		Name:                             "steps",
		FrameworkAttemptCompletionPolicy: framework.CompletionPolicy{SucceedsWith: framework.AllTasks},
		Task:                             framework.Task{TimeoutSeconds: cmp.Or(b.TimeoutSeconds, new(3600))},
	}
	for _, s := range b.Steps {
		process := framework.Process{Name: s.Name, Command: framework.Shell(s.Run), TimeoutSeconds: s.TimeoutSeconds}
		steps.Task.Processes = append(steps.Task.Processes, process)
	}
	if b.Service == nil {
		return framework.FrameworkSpec{TaskRoles: []framework.TaskRole{steps}}
	}
	service := framework.TaskRole{Name: "service", Task: framework.Task{
		Command:     framework.Shell(b.Service.Run),
		Ports:       []string{"main"},
		HealthCheck: &framework.HealthCheck{Command: framework.Shell(b.Service.Ready), IntervalSeconds: new(1)},
	}}
	steps.DependsOn = []framework.Dependency{{Role: service.Name, State: framework.DependencyRunning}}
	return framework.FrameworkSpec{TaskRoles: []framework.TaskRole{service, steps}}
}

var networkTrouble = regexp.MustCompile(`(?i)connection reset|could not resolve host`)

// retryFlakes runs the steps again, twice at most, if the network has failed them.
// It has no opinion of any other failure, which therefore fails the build.
func retryFlakes(_ context.Context, f framework.Failure) (framework.Classification, error) {
	if f.TaskRole == "steps" && networkTrouble.MatchString(f.Output) && len(f.Earlier) < 2 {
		return framework.Classification{Type: framework.Transient, Phrase: "NetworkFlake", Delay: 30 * time.Second}, nil
	}
	return framework.Classification{}, nil
}
