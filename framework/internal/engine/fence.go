package engine

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/realis"
)

// A fence outlives its Framework, so it is noted apart, before it is sent, and any
// controller of the cluster removes it when its time is up.

const fenceCheckInterval = time.Minute

func (e *Engine) noteFence(d *driver, key realis.JobKey, due time.Time) error {
	return e.Session.AddFence(d.ctx, d.key, store.Fence{
		Cluster: e.ClusterName, Role: key.Role, Environment: key.Environment, Name: key.Name, Due: due,
	})
}

// deniesCron reports whether an error is a refusal, by Aurora or a proxy, for any reason but a wrong password.
func deniesCron(err error) bool {
	refused := refusal(err)
	return refused != nil && refused.HTTPStatus != http.StatusUnauthorized
}

func (e *Engine) removeDueFences(now time.Time) {
	if e.removingFences || now.Before(e.nextFenceCheck) {
		return
	}
	e.nextFenceCheck = now.Add(fenceCheckInterval)
	fences, err := e.Store.DueFences(e.ctx, e.ClusterName, now)
	if e.noteStoreError(err); len(fences) == 0 {
		return
	}
	e.removingFences = true
	e.spawn(&e.writes, func() func() {
		if err := RemoveFences(e.ctx, e.Cluster, e.Store, fences[:min(len(fences), maxBatch)]); err != nil {
			e.Logger.Debug("a fence stays for now", "error", err)
		}
		return func() { e.removingFences = false }
	})
}

// RemoveFences removes fences from Aurora and their notes from the store, and stops at the first failure.
func RemoveFences(ctx context.Context, cluster Cluster, notes Store, fences []store.Fence) error {
	for _, fence := range fences {
		key := realis.JobKey{Role: fence.Role, Environment: fence.Environment, Name: fence.Name}
		err := cluster.DescheduleCron(ctx, key)
		// A cluster that denies cron calls has no such template either.
		if err == nil || deniesCron(err) {
			err = notes.RemoveFence(ctx, fence)
		}
		if err != nil {
			return fmt.Errorf("removing the fence %s: %w", key, err)
		}
	}
	return nil
}
