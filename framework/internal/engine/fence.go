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

// noteFence blocks on the store.
func (d *driver) noteFence(key realis.JobKey, due time.Time) error {
	e := d.engine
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
	e.removingFences = true
	e.storeCalls.Spawn(func() func() {
		fences, err := e.Store.DueFences(e.ctx, e.ClusterName, now)
		return func() {
			e.noteStoreError(err) // if some notes are damaged, the sound ones are returned all the same
			e.removeFences(fences[:min(len(fences), maxBatch)])
		}
	})
}

func (e *Engine) removeFences(fences []store.Fence) {
	if len(fences) == 0 {
		e.removingFences = false
		return
	}
	e.writes.Spawn(func() func() {
		if err := RemoveFences(e.ctx, e.Cluster, e.Store, fences); err != nil {
			e.Logger.DebugContext(e.ctx, "a fence stays for now", "error", err)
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
