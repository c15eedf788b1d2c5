package policy

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/fetchuri"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// cause is what a message of Mesos's or Thermos's own means.
type cause struct {
	// A message has it if it begins with prefix and holds detail.
	prefix, detail string
	code           int
	meaning        string
	// mayHaveReport means that the task's processes had been started, so that its sandbox may know better.
	mayHaveReport bool
}

const (
	cannotLaunch  = "Mesos could not launch the task"
	cannotStart   = "Thermos could not start the task"
	noUser        = "the agent has no Unix user for the task, which runs as the one named like its Aurora role"
	cannotSetUser = "Thermos cannot run health checks as the Aurora role's Unix user, and exit codes travel in them; " +
		"run the executor as root, or give it --nosetuid-health-checks"
)

// causes are tried in order, and the first that matches a message explains it.
var causes = []cause{
	{prefix: "Memory limit exceeded", code: spec.CodeMemoryLimit},
	{prefix: "Task used more memory", code: spec.CodeMemoryLimit},
	{prefix: "Disk limit exceeded", code: spec.CodeDiskLimit},
	{prefix: "Task used more disk", code: spec.CodeDiskLimit},
	{prefix: "Disk usage (", code: spec.CodeDiskLimit},

	{prefix: "Failed to launch container", detail: "Failed to fetch all URIs", code: spec.CodeFetchFailed},
	{prefix: "Failed to launch container", code: spec.CodeSetupFailed, meaning: cannotLaunch},
	{
		prefix: "Unknown exception initializing sandbox", detail: "/taskfs/", code: spec.CodeContainerNotStarted,
		meaning: "Thermos cannot start a task in an image that this Mesos has mounted; choose a container runtime other than mesos",
	},
	{prefix: "Failed to initialize sandbox", detail: "user does not exist", code: spec.CodeSetupFailed, meaning: noUser},
	{prefix: "Task ", detail: "Task started with unknown user", code: spec.CodeSetupFailed, meaning: noUser},
	{
		prefix: "Failed to initialize sandbox", detail: "chown", code: spec.CodeSetupFailed,
		meaning: "Thermos cannot give the sandbox to the Aurora role's Unix user; run the executor as root, or give it --nosetuid and --nosetuid-health-checks",
	},
	{prefix: "Failed to initialize sandbox", code: spec.CodeSetupFailed, meaning: cannotStart},
	{prefix: "Unknown exception ", code: spec.CodeSetupFailed, meaning: cannotStart},
	{prefix: "Timed out waiting for sandbox", code: spec.CodeSetupFailed, meaning: cannotStart},
	{prefix: "Task initialization failed", code: spec.CodeSetupFailed, meaning: cannotStart},
	{prefix: "Cannot launch task using", code: spec.CodeSetupFailed, meaning: cannotStart},

	{prefix: "Failed health check! OSError: Operation not permitted", code: spec.CodeSetupFailed, meaning: cannotSetUser, mayHaveReport: true},
	{prefix: "Failed health check! Internal health check error", detail: "preexec_fn", code: spec.CodeSetupFailed, meaning: cannotSetUser, mayHaveReport: true},
	{
		prefix: "Internal error", code: spec.CodeSetupFailed,
		meaning: "Thermos could not set up the health check, which it runs as the Unix user named like the Aurora role; " +
			"the agent needs that user, or the executor --nosetuid-health-checks",
	},
}

// causeOf returns the reason for which the agent failed a task, if it had one of its own.
func causeOf(ended *realis.TaskState) (cause, bool) {
	message := lastEvent(ended).Message
	for _, c := range causes {
		if strings.HasPrefix(message, c.prefix) && strings.Contains(message, c.detail) {
			return c, true
		}
	}
	return cause{code: spec.CodeSetupFailed, meaning: cannotLaunch}, endedWhileAssigned(ended)
}

// endedWhileAssigned reports whether no executor ever had a task that was placed.
func endedWhileAssigned(ended *realis.TaskState) bool {
	n := len(ended.Events)
	return n > 1 && ended.Events[n-2].Status == realis.StatusAssigned
}

// explain returns the diagnostics for a cause, in the terms of the user's spec.
func (c cause) explain(last realis.TaskEvent, who subject) string {
	switch c.code {
	case spec.CodeMemoryLimit:
		return overMemory(who)
	case spec.CodeDiskLimit:
		return fmt.Sprintf("the task used more disk than the %v that it reserved, logs included; raise resources.disk, or a pod's ephemeral-storage",
			spec.Bytes(who.reserved.Disk))
	case spec.CodeFetchFailed:
		if strings.HasSuffix(last.Message, "terminated with signal Killed") {
			return "Mesos's fetcher ran out of time (the agent's --executor_registration_timeout, a minute by default) for " + who.mesosURIs()
		}
		if !strings.Contains(last.Message, "exited with status") {
			return fmt.Sprintf("Mesos's fetcher failed for %s (%s)", who.mesosURIs(), describe(last))
		}
		return fmt.Sprintf("Mesos's fetcher failed for %s; the cause is in the file stderr of the task's Mesos sandbox", who.mesosURIs())
	}
	return fmt.Sprintf("%s (%s)", c.meaning, describe(last))
}

func overMemory(who subject) string {
	return fmt.Sprintf("the task used more memory than the %v that it reserved; raise resources.memory, or a pod's memory limit", spec.Bytes(who.reserved.Memory))
}

// mesosURIs names what Mesos fetches for a task. The wrapper downloads the usual schemes itself, and reports its own failures.
func (who subject) mesosURIs() string {
	const most = 5
	var uris []string
	inMesosImage := who.spec.Aurora.ContainerRuntime == spec.RuntimeMesos && who.task().HasImage()
	for _, f := range who.task().Fetch {
		if !inMesosImage && !fetchuri.NeedsMesos(f.URI) {
			continue
		}
		if u, err := url.Parse(f.URI); err == nil && u.User != nil {
			f.URI = u.Redacted()
		}
		uris = append(uris, f.URI)
	}
	switch {
	case len(uris) == 0:
		return "the executor's own files"
	case len(uris) > most:
		uris = append(uris[:most], "...")
	}
	return strings.Join(uris, " or ")
}
