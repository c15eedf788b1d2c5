package framework

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/collect"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// Metrics returns what has been collected so far of the numbers that a Framework's
// primary task reports. It reads the Store, and needs no Client.
func (c *Controller) Metrics(ctx context.Context, name string) (*MetricsStatus, error) {
	_, collection, err := c.collection(ctx, name)
	if err != nil {
		return nil, c.about(name, err)
	}
	return collect.Status(collection), nil
}

// WaitMetrics returns a Framework's metrics once their State is no longer
// MetricsCollecting, which is after the Framework is complete. It does not collect them.
func (c *Controller) WaitMetrics(ctx context.Context, name string) (*MetricsStatus, error) {
	uid, _, err := c.collection(ctx, name)
	if err != nil {
		return nil, c.about(name, err)
	}
	var collection *store.Collection
	err = service.Follow(ctx, c.frameworks, service.Subject{UID: uid}, func() (done bool, err error) {
		collection, err = c.store.Collection(ctx, uid)
		return err == nil && !collection.Open, err
	})
	if err != nil {
		return nil, c.about(name, err)
	}
	return collect.Status(collection), nil
}

// MetricPoints gives the values of one metric in one attempt, in step order, as far as they had
// been collected when it began. An auroraTaskID of "" means the last attempt. A metric that has
// not been reported has no points, and an attempt that is not on record is an [ErrNoTask].
//
// Each of the first 10,000 steps has a point. After them there are 1,000 for each doubling of
// the step, and those of the minimum, the maximum, the first NaN or infinity, and the last value.
func (c *Controller) MetricPoints(ctx context.Context, name, auroraTaskID, metric string) iter.Seq2[MetricPoint, error] {
	return func(yield func(MetricPoint, error) bool) {
		if err := c.metricPoints(ctx, name, auroraTaskID, metric, func(p MetricPoint) bool { return yield(p, nil) }); err != nil {
			yield(MetricPoint{}, c.about(name, err))
		}
	}
}

func (c *Controller) metricPoints(ctx context.Context, name string, taskID, metric string, emit func(MetricPoint) bool) error {
	uid, collection, err := c.collection(ctx, name)
	if err != nil {
		return err
	}
	at := len(collection.Readings) - 1
	if taskID != "" {
		if at = slices.IndexFunc(collection.Readings, func(r store.Reading) bool { return r.AuroraTaskID == taskID }); at < 0 {
			return fmt.Errorf("%w: there are no metrics of the Aurora task %q", ErrNoTask, taskID)
		}
	}
	if at < 0 {
		return nil
	}
	reading := &collection.Readings[at]
	series := collect.Find(reading, metric)
	if series == nil {
		return nil
	}
	return collect.Points(series, func(after int) ([]MetricPoint, error) {
		return c.store.MetricPoints(ctx, uid, reading.AuroraTaskID, series.Name, after)
	}, emit)
}

func (c *Controller) collection(ctx context.Context, name string) (uid string, _ *store.Collection, _ error) {
	o, err := c.find(ctx, name)
	if err != nil {
		return "", nil, err
	}
	if o.Framework().Spec.Metrics == nil {
		return "", nil, ErrNoMetrics
	}
	uid = o.Head.UID
	collection, err := c.store.Collection(ctx, uid)
	return uid, collection, err
}
