// Package training makes plain Frameworks of Kubeflow's kinds of training job:
// [TFJob], [PyTorchJob], [MPIJob], [XGBoostJob], [MXJob], [JAXJob] and [PaddleJob].
//
// Fill in a kind and call its Framework method. The result waits at a barrier until
// every task is placed, gives each task the variables that Kubeflow would, succeeds
// by the kind's rule, and restarts as a unit. It shares nothing with its input, and may
// be amended before it is submitted. The package does no I/O.
//
// An error is a [*spec.FieldError]. Its path is that of a Kubeflow manifest for a rule of
// the kind, and that of the Framework for a fault in a task. To read manifests, use package manifest.
package training
