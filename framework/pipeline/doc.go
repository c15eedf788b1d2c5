// Package pipeline runs a graph of stages that share one directory. Each stage is a Framework, an Experiment
// or another Pipeline, and is admitted, retried and kept by itself.
//
// The Pipeline itself is a [spec.Pipeline]. Give [Kind] to a [framework.Service], whose verbs then work on it:
//
//	service := controller.Service().With(pipeline.Kind())
//	final, err := service.Run(ctx, p)
//
// For stages that are Experiments, begin with the Service of an experiment.Runner. The status of each
// stage has a Ref, which names its object for Logs, Fetch, Stop and the other verbs.
//
// A program that serves Pipelines needs the kinds of their stages. It leaves one that it cannot drive to another
// program, with the reason in Status.Paused. Config.OnSubmit sees each stage's Framework when the Pipeline is
// submitted, and again when the stage starts. After the state is restored from a backup, a stage that the backup
// does not know finds the jobs that it already has at Aurora, and goes on with them.
package pipeline
