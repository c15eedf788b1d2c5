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
package pipeline
