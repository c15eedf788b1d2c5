package remote

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/kind"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/wire"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Submit uploads those of an object's files that the server lacks, and records the object for the server's controller to drive.
func (c *Client) Submit(ctx context.Context, object spec.Object) (spec.Object, error) {
	return c.submit(ctx, object, wire.SubmitInput{})
}

// Create is Submit that fails with framework.ErrExists where the name belongs to an unfinished run.
func (c *Client) Create(ctx context.Context, object spec.Object) (spec.Object, error) {
	return c.submit(ctx, object, wire.SubmitInput{Create: true})
}

// SubmitAll submits some objects in order, with one request for many Frameworks that have no files.
// It stops at the first that fails, and returns those before it with the error.
func (c *Client) SubmitAll(ctx context.Context, objects []spec.Object, options framework.SubmitOptions) ([]spec.Object, error) {
	together := func(batch []spec.Object) ([]spec.Object, error) {
		in := wire.BatchInput{SubmitOptions: options, KeptRuns: c.keptRuns}
		for _, object := range batch {
			in.Body = append(in.Body, wire.Submitted{Value: object})
		}
		stored, err := call(ctx, c, wire.SubmitAll, "", in)
		return wire.Values(stored), err
	}
	// A batch that is refused may be the repeat of one that was stored, so an object keeps its key when it then goes alone.
	keyed := make([]spec.Object, len(objects))
	for i, object := range objects {
		keyed[i] = kind.Of(object).Clone()
		keyed[i].Meta().RequestKey = cmp.Or(object.Meta().RequestKey, rand.Text())
	}
	return service.InBatches(keyed, together, func(object spec.Object) (spec.Object, error) {
		return c.submit(ctx, object, wire.SubmitInput{Create: options.Create})
	})
}

// Start is Submit as the Service's Start makes it: the spec that was submitted last leaves a later Scale, Suspend or Stop in force.
func (c *Client) Start(ctx context.Context, object spec.Object) (spec.Object, error) {
	return c.submit(ctx, object, wire.SubmitInput{TakeUp: true})
}

func (c *Client) submit(ctx context.Context, object spec.Object, in wire.SubmitInput) (_ spec.Object, err error) {
	if in.Body, err = c.upload(ctx, object); err != nil {
		return nil, err
	}
	in.KeptRuns = c.keptRuns
	stored, err := call(ctx, c, wire.Submit, "", in)
	return stored.Value, err
}

// Check returns the error with which Submit would now refuse an object. Like Diff and Plan, it uploads the object's files.
func (c *Client) Check(ctx context.Context, object spec.Object) error {
	body, err := c.upload(ctx, object)
	if err != nil {
		return err
	}
	return errorOf(call(ctx, c, wire.Check, "", wire.Body[wire.Submitted]{Body: body}))
}

// Diff returns the fields in which an object differs from what was last submitted under its name.
func (c *Client) Diff(ctx context.Context, object spec.Object) ([]spec.Difference, error) {
	body, err := c.upload(ctx, object)
	if err != nil {
		return nil, err
	}
	return call(ctx, c, wire.Diff, "", wire.Body[wire.Submitted]{Body: body})
}

// Plan says what Submit would now do with an object.
func (c *Client) Plan(ctx context.Context, object spec.Object, options framework.PlanOptions) (*framework.Plan, error) {
	body, err := c.upload(ctx, object)
	if err != nil {
		return nil, err
	}
	plan, err := call(ctx, c, wire.MakePlan, "", wire.PlanInput{PlanOptions: options, Body: body})
	if err != nil {
		return nil, err
	}
	if plan.Refusal != nil {
		service.SetCause(plan.Refusal, wire.Err(plan.Cause))
	}
	return &plan.Plan, nil
}

// Retry begins the next run of a finished name, which keeps what has succeeded. The server drives it, whatever the option Drive says.
func (c *Client) Retry(ctx context.Context, name string, mended spec.Object, options framework.RetryOptions) (*framework.RetryPlan, error) {
	body, err := c.upload(ctx, mended)
	if err != nil {
		return nil, err
	}
	in := wire.RetryInput{DryRun: options.DryRun, RequestKey: options.RequestKey, PlannedAgainst: options.PlannedAgainst, KeptRuns: c.keptRuns, Body: body}
	return call(ctx, c, wire.Retry, name, in)
}

// upload gives the server the files that it lacks, and returns a copy of the object that names them by their sums. The object may be nil.
func (c *Client) upload(ctx context.Context, object spec.Object) (wire.Submitted, error) {
	if object == nil {
		return wire.Submitted{}, nil
	}
	body, contents := wire.Submitted{Value: kind.Of(object).Clone()}, map[string][]byte{}
	for _, file := range kind.Of(body.Value).Files {
		if *file = file.Hashed(); file.Content != nil {
			contents[file.SHA256] = file.Content
		}
	}
	if len(contents) == 0 {
		return body, nil
	}
	missing, err := call(ctx, c, wire.MissingFiles, "", wire.Body[[]string]{Body: slices.Sorted(maps.Keys(contents))})
	if err != nil {
		return body, err
	}
	uploads, ctx := errgroup.WithContext(ctx)
	uploads.SetLimit(4)
	for _, sum := range missing {
		uploads.Go(func() error {
			return errorOf(call(ctx, c, wire.PutFile, sum, wire.Body[io.Reader]{Body: bytes.NewBuffer(contents[sum])}))
		})
	}
	return body, uploads.Wait()
}

// ManifestOptions have the Name and the Set of manifest.Options. Create refuses to change an unfinished run, and DryRun only plans.
type ManifestOptions = wire.ManifestOptions

// ManifestResult has, for each thing that a manifest runs, the object as it is stored, or in a dry run its plan.
type ManifestResult struct {
	Objects  []spec.Object
	Plans    []*framework.Plan
	Warnings []Fault
}

// SubmitManifest has the server read a manifest and submit all that it runs. An *Error has each fault with its line.
// The manifest cannot name files. For one that does, read it with package manifest, and Submit its objects.
func (c *Client) SubmitManifest(ctx context.Context, manifest []byte, options ManifestOptions) (ManifestResult, error) {
	result, err := call(ctx, c, wire.Manifest, "", wire.ManifestInput{ManifestOptions: options, Body: bytes.NewBuffer(manifest)})
	return ManifestResult{wire.Values(result.Objects), result.Plans, result.Warnings}, err
}

// lastWords is how long Run gives a submission, or the collection of metrics, once its context has ended.
const lastWords = 10 * time.Second

// Run is Start and then Wait, however long the server is away in between. It also waits until a Framework's metrics are in.
//
// Cancelling ctx stops the object, with the context's cause as the reason. Run then waits up to StopTimeout for
// its tasks to end, and returns it as it then is, with the context's error. To leave the tasks running, use Start and Wait.
func (c *Client) Run(ctx context.Context, object spec.Object) (spec.Object, error) {
	body, err := c.upload(ctx, object)
	if err = errors.Join(err, ctx.Err()); err != nil {
		return nil, err
	}
	// A submission that is under way is seen through, or there would be no run to stop.
	submitting, cancel := outlive(ctx, lastWords)
	defer cancel()
	started, err := call(submitting, c, wire.Submit, "", wire.SubmitInput{TakeUp: true, KeptRuns: c.keptRuns, Body: body})
	if err != nil && submitting.Err() != nil {
		return nil, fmt.Errorf("%w, and the server has not said whether the submission was stored", ctx.Err())
	} else if err != nil {
		return nil, err
	}
	ref := started.Value.Meta().Ref()
	final, err := c.waitOut(ctx, ref)
	if final == nil && ctx.Err() != nil {
		final, err = c.stopAndWait(ctx, started.Value)
	}
	closing, cancel := outlive(ctx, lastWords)
	defer cancel()
	switch {
	case final != nil && kind.Of(final).HasMetrics:
		_, _ = c.WaitMetrics(closing, ref) // the verdict holds without them
	case final == nil:
		if final, _ = c.Get(closing, ref); final == nil {
			final = started.Value
		}
	}
	return final, err
}

// outlive returns a context that ends a while after another does.
func outlive(ctx context.Context, by time.Duration) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		sleep(later, by)
		cancel()
	})
	return later, func() { stop(); cancel() }
}

// waitOut is Wait with no end to its patience, since the work goes on while the server is away.
func (c *Client) waitOut(ctx context.Context, ref string) (spec.Object, error) {
	for {
		final, err := c.Wait(ctx, ref)
		if code := framework.ErrorCodeOf(err); code != framework.ErrorServerUnavailable && code != framework.ErrorStoreUnavailable {
			return final, err
		}
		if !sleep(ctx, time.Second) {
			return nil, ctx.Err()
		}
	}
}

func (c *Client) stopAndWait(cancelled context.Context, started spec.Object) (spec.Object, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(cancelled), c.stopTimeout)
	defer cancel()
	ref, kindName := started.Meta().Ref(), started.Overview().Kind
	if err := c.StopWithReason(ctx, ref, service.ReasonOf(cancelled)); err != nil && !errors.Is(err, framework.ErrNotFound) {
		return nil, fmt.Errorf("%w, and the %s could not be stopped: %w", cancelled.Err(), kindName, err)
	}
	final, err := c.waitOut(ctx, ref)
	return final, service.AfterStop(cancelled, kindName, final, err)
}
