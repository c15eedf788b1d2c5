// Package containertest lets a test run real containers with no network. It builds
// tiny images from this machine's busybox and bash, serves them from a registry on
// loopback, and gives each container runtime a scratch home:
//
//	containertest.Each(t, func(t *testing.T, runtime *containertest.Runtime) {
//		image := containertest.NewRegistry(t).Add("tiny", containertest.Busybox(t))
//		config.Aurora.ContainerRuntime, config.RuntimeEnv = framework.ContainerRuntime(runtime.Name), runtime.Env
//		...
//	})
//
// Containers run only as a user who is not root; .ci/as-tester makes root such a user.
// Docker's client talks to a Podman service of its own, never to the machine's Docker engine.
//
// A test is skipped under a runtime that is missing or does not work. If SUBSTORM_TEST_RUNTIMES
// lists runtimes, with commas, only those are used, and what would be a skip is a failure.
package containertest
