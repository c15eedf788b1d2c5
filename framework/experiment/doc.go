// Package experiment tunes parameters: it runs trials, each an ordinary Framework, reads
// the metric that they report, and has a search algorithm choose the next.
//
// A [Runner] does for Experiments what a [framework.Controller] does for Frameworks, and
// works through one. [Runner.Run] is the short path. With a durable store, a Runner may
// die at any moment: the next goes on with the same trials and all that they have taught.
//
// The Experiment itself is a [spec.Experiment]. Config.Trial turns a trial's parameters
// into its Framework: give manifest.Trial for an Experiment that was read from a file,
// or a function of your own. Config.Algorithms adds to the built-in algorithms.
//
// [Runner.Serve] serves Frameworks too, so call it in place of the Controller's. It leaves to others an Experiment
// whose algorithm or trials it cannot make, says so in Status.Paused, and tries again at least once a minute.
// The Controller's OnSubmit sees a sample trial at submission, and each real one when it is made.
package experiment
