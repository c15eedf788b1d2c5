package storetest

import (
	"fmt"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Measured returns a Framework that has Spec.Metrics.
func Measured(name string) *spec.Framework {
	f := Framework(name)
	f.Spec.Metrics = &spec.Metrics{}
	f.SetDefaults()
	return f
}

// Points returns the steps from one to another, each with itself as its value.
func Points(from, to int) (points []spec.MetricPoint) {
	for step := from; step <= to; step++ {
		points = append(points, spec.MetricPoint{Step: step, Value: spec.MetricValue(fmt.Sprint(step))})
	}
	return points
}

// Measure saves a version of an attempt's Reading, with points of the metric "loss".
func (t *T) Measure(uid, task string, version int64, points []spec.MetricPoint) error {
	r := &store.Reading{Version: version, AuroraTaskID: task, State: spec.MetricsCollecting, Stdout: store.Position{Offset: version}}
	return t.Store.SaveMetrics(t.Context(), uid, r, map[string][]spec.MetricPoint{"loss": points})
}

// Collection returns a Framework's.
func (t *T) Collection(uid string) *store.Collection {
	t.Helper()
	c, err := t.Store.Collection(t.Context(), uid)
	t.OK(err)
	return c
}

// MetricPoints returns every page of a metric.
func (t *T) MetricPoints(uid, task, metric string, after int) (all []spec.MetricPoint) {
	t.Helper()
	for {
		page, err := t.Store.MetricPoints(t.Context(), uid, task, metric, after)
		if t.OK(err); len(page) == 0 {
			return all
		}
		all, after = append(all, page...), page[len(page)-1].Step
	}
}

func (t *T) uncollected() []string {
	t.Helper()
	return t.active(func(h store.Head) bool { return h.Collecting })
}

var metricsCases = []testCase{
	{"a collection is open from submission until it is closed", func(t *T) {
		for _, f := range []*spec.Framework{Measured("b"), Framework("plain"), Measured("a")} {
			t.OK(t.Put(f))
		}
		Equal(t, t.uncollected(), []string{"uid-b", "uid-a"})
		Equal(t, t.Collection("uid-b"), &store.Collection{Open: true})
		for _, uid := range []string{"uid-b", "uid-b", "uid-plain", "uid-unknown"} {
			t.OK(t.Store.CloseCollection(t.Context(), uid))
		}
		t.OK(t.Put(Measured("b")))
		Equal(t, t.uncollected(), []string{"uid-a"})
		for _, uid := range []string{"uid-b", "uid-plain"} {
			Equal(t, t.Collection(uid), &store.Collection{})
			t.Is(t.Measure(uid, "task", 1, nil), store.ErrStale)
		}
		t.Is(t.Measure("uid-unknown", "task", 1, nil), store.ErrNotFound)
	}},
	{"every field of a Reading and a point is kept, and none is shared", func(t *T) {
		t.OK(t.Put(Measured("a")))
		r, want := Filled[store.Reading](1), Filled[store.Reading](1)
		r.Version, want.Version = 1, 1
		points := Filled[[]spec.MetricPoint](2)
		t.OK(t.Store.SaveMetrics(t.Context(), "uid-a", &r, map[string][]spec.MetricPoint{"é": points}))
		scribble(&r)
		scribble(&points)
		scribble(t.Collection("uid-a"))
		points, err := t.Store.MetricPoints(t.Context(), "uid-a", want.AuroraTaskID, "é", 0)
		t.OK(err)
		scribble(&points)
		Equal(t, t.Collection("uid-a").Readings, []store.Reading{want})
		Equal(t, t.MetricPoints("uid-a", want.AuroraTaskID, "é", 0), Filled[[]spec.MetricPoint](2))
	}},
	{"a batch is stored once, and with its offset", func(t *T) {
		t.OK(t.Put(Measured("a")))
		t.Is(t.Measure("uid-a", "task", 2, Points(1, 1)), store.ErrStale)
		t.OK(t.Measure("uid-a", "task", 1, Points(1, 2)))
		t.OK(t.Measure("uid-a", "task", 2, Points(3, 4)))
		for _, version := range []int64{1, 2, 4} {
			t.Is(t.Measure("uid-a", "task", version, Points(5, 6)), store.ErrStale)
		}
		Equal(t, t.Collection("uid-a").Readings[0].Stdout.Offset, 2)
		Equal(t, t.MetricPoints("uid-a", "task", "loss", 0), Points(1, 4))
	}},
	{"points come in pages, of one Framework, attempt and name", func(t *T) {
		for _, name := range []string{"a", "b"} {
			t.OK(t.Put(Measured(name)))
			t.OK(t.Measure("uid-"+name, "other", 1, Points(1, 3)))
		}
		t.OK(t.Measure("uid-a", "task", 1, Points(1, 17_000)))
		page, err := t.Store.MetricPoints(t.Context(), "uid-a", "task", "loss", 0)
		t.OK(err)
		rest := t.MetricPoints("uid-a", "task", "loss", len(page))
		Equal(t, []int{rest[0].Step, len(rest)}, []int{len(page) + 1, 17_000 - len(page)})
		Equal(t, t.MetricPoints("uid-a", "task", "loss", 16_990), Points(16_991, 17_000))
		Equal(t, t.MetricPoints("uid-a", "other", "loss", 0), Points(1, 3))
		Equal(t, t.MetricPoints("uid-a", "task", "acc", 0), nil)
		Equal(t, t.MetricPoints("uid-b", "task", "loss", 0), nil)
	}},
	{"the metrics of the last attempts are kept", func(t *T) {
		t.OK(t.Put(Measured("a")))
		for i := range store.KeptAttempts + 1 {
			t.OK(t.Measure("uid-a", fmt.Sprint(i), 1, Points(1, 1)))
		}
		t.OK(t.Measure("uid-a", "1", 2, nil))
		t.Is(t.Measure("uid-a", "0", 2, nil), store.ErrStale)
		readings := t.Collection("uid-a").Readings
		Equal(t, fmt.Sprint(len(readings), " from ", readings[0].AuroraTaskID, " to ", readings[len(readings)-1].AuroraTaskID), "100 from 1 to 100")
		Equal(t, t.MetricPoints("uid-a", "0", "loss", 0), nil)
	}},
	{"the TTL waits for metrics, unless the Framework is deleted", func(t *T) {
		for _, name := range []string{"a", "deleted"} {
			f := Measured(name)
			f.Spec.RunPolicy.TTLSecondsAfterFinished = new(60)
			if name == "deleted" {
				f.Metadata.DeletionTimestamp = Epoch
			}
			t.Drive(f).Complete(Epoch).Save()
		}
		next, err := t.Store.Expire(t.Context(), Epoch.Add(time.Minute))
		t.OK(err)
		Equal(t, next, Epoch.Add(store.RemovedFor))
		Equal(t, []bool{t.Load("uid-a").Head.Removed, t.Load("uid-deleted").Head.Removed}, []bool{false, true})
		t.OK(t.Store.CloseCollection(t.Context(), "uid-a"))
		_, err = t.Store.Expire(t.Context(), Epoch.Add(time.Minute))
		t.OK(err)
		Equal(t, t.Load("uid-a").Head.Removed, true)
		Equal(t, t.Collection("uid-a"), &store.Collection{})
	}},
	{"metrics go with their Framework", func(t *T) {
		t.OK(t.Put(Measured("a")))
		t.OK(t.Measure("uid-a", "task", 1, Points(1, 2)))
		t.OK(t.Store.Remove(t.Context(), "uid-a", Epoch))
		successor := Measured("a")
		successor.Metadata.UID = "uid-successor"
		t.OK(t.Put(successor))
		t.Is(t.Measure("uid-a", "task", 2, nil), store.ErrStale)
		t.OK(t.Store.CloseCollection(t.Context(), "uid-a"))
		old := t.Collection("uid-a")
		Equal(t, []bool{old.Open, old.Abandoned}, []bool{false, true})
		Equal(t, t.MetricPoints("uid-a", "task", "loss", 0), Points(1, 2))
		Equal(t, t.uncollected(), []string{"uid-successor"})

		t.OK(t.Store.Remove(t.Context(), "uid-successor", Epoch))
		_, err := t.Store.Expire(t.Context(), Epoch.Add(time.Hour))
		t.OK(err)
		_, err = t.Store.Collection(t.Context(), "uid-a")
		t.Is(err, store.ErrNotFound)
		t.OK(t.Put(Measured("a")))
		Equal(t, t.Collection("uid-a"), &store.Collection{Open: true})
		t.OK(t.Measure("uid-a", "task", 1, nil))
		Equal(t, t.MetricPoints("uid-a", "task", "loss", 0), nil)
	}},
}
