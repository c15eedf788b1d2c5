// Package frameworktest tests programs that use a [framework.Controller], on the fake time of
// testing/synctest and with no process or socket. A [Script] says what each process does:
//
//	synctest.Test(t, func(t *testing.T) {
//		cluster := frameworktest.New(t)
//		cluster.On("worker").Attempt(0).Print("CUDA error").Sleep(time.Hour).Exit(1)
//		cluster.On("worker").Exit(0)
//		final, err := cluster.Controller().Run(t.Context(), job)
//	})
//
// The Controller, its client and the protocol are the real ones, and the cluster is the embedded
// scheduler of package local. A process that no Script matches fails the test, and so does a Script that
// no process matched.
//
// A test also fails once a year of fake time has passed, since it then waits for something that will not come.
// The kit names the processes that still run and kills its Controllers, and panics if the test still does not
// end. The manual's docs/testing.md is the guide, and says what is not real.
//
// # Polling
//
// A poll costs as much on fake time as on real time. So a Controller with [Cluster.Config] looks less and less
// often while nothing happens, and is back to every second as soon as something does. The verdicts and their
// times stay the same. What the kit is not told of, such as a write by a Controller with another Config, is
// found late by up to a quarter of the quiet time before it. [Cluster.UnpacedConfig] has every poll made.
//
// On two cores of an AMD EPYC, a whole test with one task takes 8 ms of processor time if that runs for a
// second, and 14 ms for a day. Each further task adds about 4 ms. BenchmarkQuietTask measures that.
package frameworktest
