package framework

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/queue"
)

// Ref returns a name, namespace/name@uid, that means f and no other run of its name.
// It can still be read and waited for during the ten minutes after f's removal.
func Ref(f *Framework) string { return f.Metadata.Ref() }

// Validate returns the first reason why a Framework could not be submitted, as a [*FieldError], or nil.
// Its files need their Content, unless it has a UID, as one that a Controller returned does.
func Validate(f *Framework) error {
	return cmp.Or(service.Complete(withSampleName(f)), checkContent(f))
}

// withSampleName returns a copy of f that has a name even if that is to be generated.
func withSampleName(f *Framework) *Framework {
	f = f.Clone()
	f.Metadata.Name = f.Metadata.SampleName()
	return f
}

// Submit records a Framework for a controller that serves the Store, and returns it as stored. If the
// name belongs to an unfinished Framework, the new spec is applied to it. If that is complete, it is kept, and this is the name's next run.
//
// A Framework that was read from the Store, and has changed there since, is refused with [ErrConflict].
// A change that asks for more than its queue could ever give is refused with a *queue.Rejection.
func (c *Controller) Submit(ctx context.Context, f *Framework) (*Framework, error) {
	return service.As[*Framework](c.frameworks.Submit(ctx, f))
}

// Create is Submit that fails with [ErrExists] where the name belongs to an unfinished Framework.
// To make any submission safe to repeat, give it a Metadata.RequestKey.
func (c *Controller) Create(ctx context.Context, f *Framework) (*Framework, error) {
	return service.As[*Framework](c.frameworks.Create(ctx, f))
}

// Diff returns the fields in which f differs from what was last submitted under its name, whatever Scale,
// Suspend or Stop has done since. It applies the defaults and Config.OnSubmit as Submit would, and stores nothing.
func (c *Controller) Diff(ctx context.Context, f *Framework) ([]Difference, error) {
	return c.frameworks.Diff(ctx, f)
}

// Plan says what Submit would do with f, and changes nothing. To submit only if that still
// holds, set f.Metadata.PlannedAgainst to the plan's Against.
func (c *Controller) Plan(ctx context.Context, f *Framework, options PlanOptions) (*Plan, error) {
	return c.frameworks.Plan(ctx, f, options)
}

// Run submits a Framework, drives it and returns it once it is complete. The error
// is then nil if it succeeded, and otherwise a [*FailedError]. If the Framework has
// Spec.Metrics, Run also waits until they are in, but for no more than 10 s once ctx has ended.
//
// Cancelling ctx stops the Framework, with the context's cause as the reason. Run waits up to
// Config.StopTimeout for its tasks to end, and returns it as it then is, with the context's error.
// To leave the tasks running instead, call [Controller.Close], or use Start and Wait.
func (c *Controller) Run(ctx context.Context, f *Framework) (*Framework, error) {
	return service.As[*Framework](c.frameworks.Run(ctx, f))
}

// Start submits a Framework and drives it in the background until it is complete
// or the Controller is closed. ctx bounds only the call.
//
// If the name belongs to an unfinished Framework that no live controller drives,
// Start adopts it with its running tasks. A spec that differs from the one last
// submitted is applied; the same one leaves a later Scale, Suspend or Stop in force.
// To take it up only if it is unchanged, call [Controller.Diff] and then Adopt.
func (c *Controller) Start(ctx context.Context, f *Framework) (*Framework, error) {
	return service.As[*Framework](c.frameworks.Start(ctx, f))
}

// Adopt drives a Framework that is already in the Store, as Start does. Of one
// that is complete, it collects the metrics that are not in yet.
func (c *Controller) Adopt(ctx context.Context, name string) error {
	return c.frameworks.Adopt(ctx, name)
}

// Serve drives every Framework in the Store that belongs to the Controller's
// cluster or to none yet, those submitted later too. While another controller
// serves them, it waits to take over. It returns nil when ctx ends, leaving the tasks running.
func (c *Controller) Serve(ctx context.Context) error { return c.frameworks.Serve(ctx) }

// Get returns a Framework with the status of every task.
func (c *Controller) Get(ctx context.Context, name string) (*Framework, error) {
	return service.As[*Framework](c.frameworks.Get(ctx, name))
}

// GetNotable is Get with only the tasks that are [spec.TaskStatus.Notable], and any that made the Framework fail.
// They are all that package explain needs. The cost follows their number, and hardly that of the others.
func (c *Controller) GetNotable(ctx context.Context, name string) (*Framework, error) {
	return service.As[*Framework](c.frameworks.GetNotable(ctx, name))
}

// Summary is Get without the TaskStatuses. Its cost does not grow with the number of tasks.
func (c *Controller) Summary(ctx context.Context, name string) (*Framework, error) {
	return service.As[*Framework](c.frameworks.Summary(ctx, name))
}

// Runs returns the summaries of a name's runs that are kept, oldest first. To read more of one, use its [Ref], or "name#2" for the second.
func (c *Controller) Runs(ctx context.Context, name string) ([]*Framework, error) {
	return service.AllAs[*Framework](c.frameworks.Runs(ctx, name))
}

// List returns the summaries of a namespace's Frameworks, or for "" of all, ordered by namespace and name. If some
// cannot be read, it returns the others with the error. The [Service] has a List with selectors and pages.
func (c *Controller) List(ctx context.Context, namespace string) ([]*Framework, error) {
	page, err := c.frameworks.List(ctx, ListOptions{Selector: Selector{Namespace: namespace}})
	return service.AllAs[*Framework](page.Objects, err)
}

// Wait returns a Framework once it is complete. The error is then nil if it
// succeeded, and otherwise a [*FailedError]. Wait does not drive the Framework.
// Once they have begun, Wait and Watch put up with a failing Store for a minute.
func (c *Controller) Wait(ctx context.Context, name string) (*Framework, error) {
	return service.As[*Framework](c.frameworks.Wait(ctx, name))
}

// Stop ends a Framework's tasks, after their grace period, and completes it with
// code -210. It returns once that is recorded; the controller that drives the
// Framework carries it out. Stopping a complete Framework does nothing.
func (c *Controller) Stop(ctx context.Context, name string) error {
	return c.frameworks.Stop(ctx, name)
}

// StopWithReason is Stop with a reason of at most 1,000 bytes, which the status keeps as its StopReason. Only the first stop counts.
func (c *Controller) StopWithReason(ctx context.Context, name, reason string) error {
	return c.frameworks.StopWithReason(ctx, name, reason)
}

// Suspend ends a Framework's tasks, after their grace period, and keeps the
// Framework. It costs no retry. Like Stop, it returns once it is recorded.
func (c *Controller) Suspend(ctx context.Context, name string) error {
	return c.frameworks.Suspend(ctx, name)
}

// Resume starts a suspended Framework afresh, and its deadline too. Only the tasks that
// [TaskRole.KeepSucceeded] keeps do not run again. However soon it follows Suspend, the tasks restart.
// It also starts a Framework that is held by ExecutionCreate.
func (c *Controller) Resume(ctx context.Context, name string) error {
	return c.frameworks.Resume(ctx, name)
}

// Scale sets the taskNumber of some TaskRoles, all in one change. Shrinking takes
// the highest indices. To add or remove a TaskRole, Submit the new spec.
// Growth past what the Framework's queue could ever give is refused with a *queue.Rejection.
func (c *Controller) Scale(ctx context.Context, name string, taskNumbers map[string]int) error {
	return c.frameworks.Scale(ctx, name, taskNumbers)
}

// ScaleWith is Scale that can set the parallelism too. Lowering that kills nothing, and at 0 nothing more is launched.
func (c *Controller) ScaleWith(ctx context.Context, name string, options ScaleOptions) error {
	return c.frameworks.ScaleWith(ctx, name, options)
}

// Restart replaces tasks with new ones of the present spec, as an update does, and tries again an update of their TaskRole
// that has stopped. A TaskRole with no [UpdatePolicy] goes one task at a time, and a gang is replaced whole. It costs no retry.
// Tasks that have finished for good are not run again, and it is an [ErrFinished] to pick only such tasks.
// Like Stop, it returns once it is recorded.
func (c *Controller) Restart(ctx context.Context, name string, options RestartOptions) error {
	return c.frameworks.Restart(ctx, name, options)
}

// Rollback gives every TaskRole the task that it had before the last change, and replaces the tasks as Restart does.
// Like Scale, it holds until the next submission. With no earlier spec it is an [ErrInvalid].
func (c *Controller) Rollback(ctx context.Context, name string) error {
	return c.frameworks.Rollback(ctx, name)
}

// WaitForUpdate returns a Framework's summary once all that has been submitted or asked of it has been taken up, and no
// update, restart or rollback is under way. The error wraps [ErrUpdateStopped] if one has stopped or rolled itself back,
// and [ErrFinished] if the Framework finished first. It does not drive the Framework.
func (c *Controller) WaitForUpdate(ctx context.Context, name string) (*Framework, error) {
	return c.frameworks.WaitForUpdate(ctx, name)
}

// Delete stops a Framework and removes it, with the earlier runs of its name, once its tasks have ended.
// Like Stop, it returns once that is recorded. Sandboxes and the shared directory stay.
func (c *Controller) Delete(ctx context.Context, name string) error {
	return c.frameworks.Delete(ctx, name)
}

// Forget removes a Framework without a word to its cluster, for when that is gone for good.
// Any of its tasks that still run go on, and nothing will ever stop or count them. While a
// live controller drives it, Forget returns [ErrAlreadyDriven] and changes nothing.
func (c *Controller) Forget(ctx context.Context, name string) error {
	return c.frameworks.Forget(ctx, name)
}

// Queues returns the queues of every cluster that has some in the Store. They are at most one poll interval old.
func (c *Controller) Queues(ctx context.Context) ([]QueueTree, error) { return c.service.Queues(ctx) }

// SetQueues replaces Config.Queues. A configuration that is not valid changes nothing.
// Work stays where it is, and a queue that has been removed drains.
func (c *Controller) SetQueues(config queue.Config) error {
	return c.service.SetQueues(context.Background(), config)
}

// ServedBy describes the live controller, in any process, that serves the Controller's cluster. It returns "" if there is none.
func (c *Controller) ServedBy(ctx context.Context) (string, error) {
	return c.store.Holder(ctx, store.ServeClaim(c.config.Cluster))
}

// RemoveFences removes the cluster's fences that have done their work. A fence is a cron template that
// keeps a launch which got no answer from landing, and is due an hour later. A Controller removes
// them by itself while it drives or serves, so this is for a program that does neither for long.
// It makes no request unless one is due.
func (c *Controller) RemoveFences(ctx context.Context) error { return c.loops.RemoveFences(ctx) }

// FencedClusters lists the clusters on which the Store has fences that are due for RemoveFences. It needs no Client.
func (c *Controller) FencedClusters(ctx context.Context) (clusters []string, _ error) {
	due, err := c.store.DueFences(ctx, "", time.Now())
	for _, fence := range due {
		clusters = append(clusters, fence.Cluster)
	}
	slices.Sort(clusters)
	return slices.Compact(clusters), err
}
