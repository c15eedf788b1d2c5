// Package agentsize has the embedded scheduler's default sizes and its overheads,
// which the command line shows in its help and its refusals.
package agentsize

import "cmp"

const mebibyte = 1 << 20

// What the executor takes of an agent for each task, on top of the task's own resources.
const (
	ExecutorCPUs   = 0.25
	ExecutorMemory = 128 * mebibyte
)

// Size is the number of agents and what each one offers. Memory and Disk are in bytes.
type Size struct {
	Agents       int
	CPUs         float64
	Memory, Disk int64
	GPUs         int
}

// WithDefaults fills in what is zero, and rounds down to whole mebibytes.
func (s Size) WithDefaults() Size {
	return Size{
		Agents: cmp.Or(s.Agents, 4),
		CPUs:   cmp.Or(s.CPUs, 32),
		Memory: cmp.Or(s.Memory, 128<<30) / mebibyte * mebibyte,
		Disk:   cmp.Or(s.Disk, 1<<40) / mebibyte * mebibyte,
		GPUs:   s.GPUs,
	}
}
