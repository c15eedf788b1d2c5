// Package doctor tries a cluster with a few small tasks, and says what works there and
// which flag, program or permission is missing for the rest.
//
// Give [Run] the framework.Config that your Controller has. A check that needs an earlier one to pass is
// skipped, and names that one. A check speaks only for the agent that it names, and only [Image] shows that a
// runtime can really start a container.
//
// # What it leaves
//
// There are at most eight tasks, in jobs whose names begin with substorm-doctor-. Each asks for 0.1 CPU, 128
// MiB of disk and at most 256 MiB of memory, and no GPU is taken. Aurora keeps them in its history like any
// others, most as FAILED, since they send their findings with an exit code. The image of Options.Image stays on
// its agent.
//
// If the process is killed before it has removed its tasks, or a launch that got no answer lands later, such a
// task ends by itself once it has run.
package doctor
