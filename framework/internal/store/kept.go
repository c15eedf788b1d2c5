package store

import (
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/spec"
)

// A retry begins with copies of what it keeps, so that it can outlive the run that it has them from.

// putFirstTasks stores the tasks with which a new run begins, if it has any, and returns it without them.
func (t *tx) putFirstTasks(h *Head, object spec.Object) (summary spec.Object, stored sizes, _ error) {
	f, isFramework := object.(*spec.Framework)
	if !isFramework || len(f.Metadata.RetryOf) == 0 {
		return object, stored, nil
	}
	var all []record.TaskRef
	for _, role := range f.Status.AttemptStatus.TaskRoleStatuses {
		for index := range role.TaskStatuses {
			all = append(all, record.TaskRef{TaskRole: role.Name, Index: index})
		}
	}
	err := t.saveTasks(h, &stored, &record.Record{Framework: *f}, all)
	without := *f
	without.Status.AttemptStatus = f.Status.AttemptStatus.WithoutTasks()
	return &without, stored, err
}

// copyMetrics gives a new run what the earlier one has collected from an Aurora task, if that is complete and sound.
func (t *tx) copyMetrics(h, earlier *Head, auroraTaskID string) {
	readings, err := list[Reading](t, rows.Named(earlier.ID, ReadingRows, auroraTaskID))
	if err != nil || len(readings) == 0 || readings[0].State != spec.MetricsCollected {
		return
	}
	var points []rows.Row
	t.Scan(pointsOf(earlier, auroraTaskID), func(row rows.Row) {
		row.Object, row.Data = h.ID, slices.Clone(row.Data)
		points = append(points, row)
	})
	if slices.ContainsFunc(points, func(row rows.Row) bool { return row.Damaged }) {
		return
	}
	for _, row := range points {
		t.Put(row)
	}
	reading := &readings[0]
	reading.FrameworkAttemptID, reading.Generation = 0, 0
	put(t, t.beginReading(h, auroraTaskID), 0, reading)
}
