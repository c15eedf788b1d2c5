// Package strays finds and stops the jobs of a Framework whose state is lost. It needs
// no store, since every job and fence at Aurora is labelled with its Framework.
//
// It cannot tell whether some store still has a Framework. Stop one that is still
// driven through its Controller, which would take these kills for failures.
package strays

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/realis"
)

// Framework is what one run of a Framework has at Aurora.
type Framework struct {
	// Key is its namespace/name. UID is the start of its UID, which tells runs and users of that name apart.
	Key string `json:"key"`
	UID string `json:"uid"`
	// Role is the Aurora role of its jobs.
	Role string `json:"role"`

	// Jobs are those that have a pending or active task.
	Jobs   []realis.JobCounts `json:"jobs,omitempty"`
	Fences []Fence            `json:"fences,omitempty"`
}

// Fence is a cron job that keeps a launch in doubt from landing late.
type Fence struct {
	Key realis.JobKey `json:"key"`
	// Due is when that launch can no longer be on its way.
	Due time.Time `json:"due"`
}

// List returns, in order of key, every Framework that has a live job or a fence in an Aurora role,
// which may be [realis.AllRoles].
func List(ctx context.Context, client *realis.Client, role string) ([]Framework, error) {
	summaries, err := client.JobSummaries(ctx, role)
	var found []Framework
	places := map[[3]string]int{}
	for _, s := range summaries {
		owner, ours := translate.OwnerOf(s.Job)
		isFence := !owner.FenceDue.IsZero()
		if !ours || !isFence && s.Pending+s.Active == 0 {
			continue
		}
		identity := [3]string{owner.Key, owner.UID, s.Key.Role}
		if _, known := places[identity]; !known {
			places[identity] = len(found)
			found = append(found, Framework{Key: owner.Key, UID: owner.UID, Role: s.Key.Role})
		}
		f := &found[places[identity]]
		if isFence {
			f.Fences = append(f.Fences, Fence{s.Key, owner.FenceDue})
		}
		if s.Pending+s.Active > 0 {
			f.Jobs = append(f.Jobs, s.JobCounts)
		}
	}
	slices.SortFunc(found, func(a, b Framework) int { return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.UID, b.UID)) })
	return found, err
}

// Stop kills a Framework's jobs, and removes its fences that are due. It returns the other fences.
// With force it removes those too, and a late launch can then still start. It does not wait
// for the tasks to end: pass [Framework.Query] to [realis.Client.WaitEnded] for that.
func Stop(ctx context.Context, client *realis.Client, f Framework, force bool) (kept []Fence, err error) {
	for _, job := range f.Jobs {
		if _, err := client.KillJob(ctx, job.Key, "Substorm: stopped without its state"); err != nil {
			return nil, fmt.Errorf("killing %s: %w", job.Key, err)
		}
	}
	for _, fence := range f.Fences {
		if !force && time.Now().Before(fence.Due) {
			kept = append(kept, fence)
		} else if err := client.DescheduleCron(ctx, fence.Key); err != nil {
			return nil, fmt.Errorf("removing the fence %s: %w", fence.Key, err)
		}
	}
	return kept, nil
}

// Query selects the tasks of the Framework's jobs.
func (f Framework) Query() realis.Query {
	keys := []realis.JobKey{}
	for _, job := range f.Jobs {
		keys = append(keys, job.Key)
	}
	return realis.Query{Jobs: keys}
}
