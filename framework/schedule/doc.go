// Package schedule runs work at set times. A [spec.Schedule] has the fields and the meanings of Kubernetes's
// CronJob, and makes a Framework, an Experiment or a Pipeline of its template at each due time.
//
// Give [Kind] to a Service, submit the Schedule, and keep that Service serving:
//
//	s := controller.Service().With(schedule.Kind())
//
// A due time is settled in the transaction that stores its child, so it fires once through crashes and changes of controller.
// The package embeds the database of time zones, for machines that have none. docs/pipelines.md is the manual.
package schedule
