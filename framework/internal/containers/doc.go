// Package containers is one suite of tests that holds every container runtime to the same behaviour.
//
// It uses only the public API, on the embedded scheduler or on the cluster that SUBSTORM_CLUSTER names.
// The images are served on loopback, so that cluster's agents must be this machine, and its role this user.
package containers
