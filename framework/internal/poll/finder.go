package poll

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// Finder knows which jobs each Framework has at Aurora. Nothing tells a store that was restored from
// a backup apart from one that was not, so any Framework that is older than the process may have jobs that its
// Record lacks. A restore needs every process to end, so one search of an Aurora role serves for the process's life.
//
// It is safe for concurrent use. A nil Finder suspects nothing, which suits a scheduler that dies with its process.
type Finder struct {
	since time.Time
	mu    sync.Mutex
	roles map[string]Traces
}

// Traces is what Aurora has of each Framework under one role, by UID. It is never changed once it has been returned.
type Traces map[string]*Trace

// Trace is what Aurora has of one Framework.
type Trace struct {
	// Jobs are by ascending number.
	Jobs []record.Found
	// Origin is the value of translate.MetadataOrigin, and Seen when one of its tasks was created.
	Origin string
	Seen   time.Time
	// Firing is the value of translate.MetadataFiring. Active says that one of its tasks had not ended.
	Firing string
	Active bool
}

// MostSkew is how far apart the clocks of the machines that share a store may be.
const MostSkew = 10 * time.Second

// NewFinder returns the Finder of a process that began to use its store at a given time.
func NewFinder(since time.Time) *Finder { return &Finder{since: since, roles: map[string]Traces{}} }

// Suspects reports whether something may have run without the store's knowing.
func (f *Finder) Suspects(m *spec.Metadata) bool {
	return f != nil && m.EarliestStart().Before(f.since)
}

// known returns nil until the role has been searched.
func (f *Finder) known(role string) Traces {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.roles[role]
}

// Find returns the Traces of a role, and searches for them if that has not been done.
func (f *Finder) Find(ctx context.Context, cluster Cluster, role string) (Traces, error) {
	if traces := f.known(role); traces != nil {
		return traces, nil
	}
	traces, _, err := search(ctx, cluster, role)
	if err == nil {
		f.keep(role, traces)
	}
	return traces, err
}

func (f *Finder) keep(role string, traces Traces) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.roles[role] = traces
}

// search lists a role's jobs. It also returns the census of the active tasks, which serves as a poll by ids.
//
// A role's whole history can be far larger than its active tasks, so of each ended job it asks for instance 0 alone.
// Only if Aurora counts more jobs than that shows, because some have lost that instance's record, does it ask for the rest.
func search(ctx context.Context, cluster Cluster, role string) (traces Traces, active census, err error) {
	roles, err := cluster.Roles(ctx)
	if err != nil {
		return nil, active, err
	}
	var jobs map[realis.JobKey]bool
	look := func(q realis.Query) error {
		reply, err := cluster.PollTasks(ctx, q)
		traces.add(reply.Tasks, jobs)
		return err
	}
	count := summaryOf(roles, role).Jobs
	// The active ones come first, so that a job which ends meanwhile is in one reply or the other.
	bytes, err := cluster.PollTasksInParts(ctx, realis.Query{Role: role, Statuses: realis.ActiveStatuses()}, func(tasks []realis.TaskState, first bool) {
		if first {
			traces, jobs = Traces{}, map[realis.JobKey]bool{}
		}
		traces.add(tasks, jobs)
		active.add(tasks, first)
	})
	active.bytes = bytes
	if err == nil && count > 0 {
		err = look(realis.Query{Role: role, Statuses: realis.TerminalStatuses(), Instances: []int{0}})
	}
	if err == nil && len(jobs) < count {
		err = look(realis.Query{Role: role, Statuses: realis.TerminalStatuses()})
	}
	for _, trace := range traces {
		slices.SortFunc(trace.Jobs, func(a, b record.Found) int { return cmp.Compare(a.Number, b.Number) })
	}
	return traces, active, err
}

// add enters the jobs of some tasks. It passes over those that are in seen, and adds the others to it.
func (traces Traces) add(tasks []realis.TaskState, seen map[realis.JobKey]bool) {
	for i := range tasks {
		t := &tasks[i]
		if seen[t.Job] {
			continue
		}
		seen[t.Job] = true
		job, ours := translate.JobOf(t)
		if !ours {
			continue
		}
		trace := traces[ownerOf(t)]
		if trace == nil {
			trace = &Trace{Origin: strings.Clone(t.Label(translate.MetadataOrigin)), Firing: strings.Clone(t.Label(translate.MetadataFiring))}
			traces[strings.Clone(ownerOf(t))] = trace
		}
		trace.Jobs = append(trace.Jobs, job)
		trace.Active = trace.Active || !t.Status.Terminal()
		if len(t.Events) > 0 {
			trace.Seen = t.Events[0].Time
		}
	}
}
