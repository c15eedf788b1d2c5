package service

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/collect"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Metrics returns what has been collected so far of the numbers that a Framework's
// primary task reports. It reads the Store, and needs no Client.
func (s *Service) Metrics(ctx context.Context, name string) (*spec.MetricsStatus, error) {
	_, collection, err := s.collection(ctx, name)
	if err != nil {
		return nil, About(s, name, err)
	}
	return collect.Status(collection), nil
}

// WaitMetrics returns a Framework's metrics once their State is no longer
// MetricsCollecting, which is after the Framework is complete. It does not collect them.
func (s *Service) WaitMetrics(ctx context.Context, name string) (*spec.MetricsStatus, error) {
	uid, _, err := s.collection(ctx, name)
	if err != nil {
		return nil, About(s, name, err)
	}
	var collection *store.Collection
	err = Follow(ctx, s, Subject{UID: uid}, func() (done bool, err error) {
		collection, err = s.config.Store.Collection(ctx, uid)
		return err == nil && !collection.Open, err
	})
	if err != nil {
		return nil, About(s, name, err)
	}
	return collect.Status(collection), nil
}

// MetricPoints gives the values of one metric in one attempt, in step order, as far as they had
// been collected when it began. An auroraTaskID of "" means the last attempt. A metric that has
// not been reported has no points, and an attempt that is not on record is an [ErrNoTask].
//
// Each of the first 10,000 steps has a point. After them there are 1,000 for each doubling of
// the step, and those of the minimum, the maximum, the first NaN or infinity, and the last value.
func (s *Service) MetricPoints(ctx context.Context, name, auroraTaskID, metric string) iter.Seq2[spec.MetricPoint, error] {
	return func(yield func(spec.MetricPoint, error) bool) {
		if err := s.metricPoints(ctx, name, auroraTaskID, metric, func(p spec.MetricPoint) bool { return yield(p, nil) }); err != nil {
			yield(spec.MetricPoint{}, About(s, name, err))
		}
	}
}

func (s *Service) metricPoints(ctx context.Context, name string, taskID, metric string, emit func(spec.MetricPoint) bool) error {
	uid, collection, err := s.collection(ctx, name)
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
	return collect.Points(series, func(after int) ([]spec.MetricPoint, error) {
		return s.config.Store.MetricPoints(ctx, uid, reading.AuroraTaskID, series.Name, after)
	}, emit)
}

func (s *Service) collection(ctx context.Context, name string) (uid string, _ *store.Collection, _ error) {
	o, err := s.findFramework(ctx, name)
	if err != nil {
		return "", nil, err
	}
	if o.Framework().Spec.Metrics == nil {
		return "", nil, ErrNoMetrics
	}
	uid = o.Head.UID
	collection, err := s.config.Store.Collection(ctx, uid)
	return uid, collection, err
}
