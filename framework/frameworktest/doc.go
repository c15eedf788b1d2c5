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
package frameworktest
