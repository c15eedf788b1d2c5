// Package manifest reads spec files: native Frameworks, FrameworkController manifests,
// Kubeflow's training jobs and batch/v1 Jobs, and Experiments whose trials are any of
// those, in YAML or JSON, one or several to a file. Trial makes the Framework of one trial.
//
// Reading is strict. A fault gives an *Error that names the file, the line and the field, and
// whose Faults has all the file's others. What it returns is ready to submit: defaults are
// set, the spec is valid, and the files that it names have been captured. What
// could not be carried over as written is in each Document's Warnings.
//
// A pod's claims and Secrets become the paths on the agents that Options gives, and
// the ConfigMaps of the same file become its task's files and variables.
//
// ReadQueuesFile reads the queues of package queue from a file in the format of YuniKorn.
//
// A service that reads other people's specs should set Options.NoLocalFiles.
package manifest
