package queue

import "github.com/substorm-dev/substorm/framework/internal/queueing"

// What users configure.
type (
	// Config is a tree of queues under Root, with the PlacementRules that place work in it.
	// Validate returns its first fault, and Warnings lists what will not do what it seems to.
	Config = queueing.Config
	// Queue is one queue and all that is under it. Work runs in leaves only.
	Queue = queueing.Queue
	// Template configures the queues that placement rules create.
	Template = queueing.Template
	// Limit caps what some users or groups hold in a queue and its descendants.
	Limit = queueing.Limit
	// PlacementRule chooses a queue for work.
	PlacementRule = queueing.PlacementRule
	// Filter says whom a PlacementRule is for.
	Filter = queueing.Filter
	// Resources is an amount of everything that queues share out.
	Resources = queueing.Resources
	// Resource names one field of Resources.
	Resource = queueing.Resource
	// Quota is an upper bound. A resource that is absent is unbounded, and a zero forbids it.
	Quota = queueing.Quota
)

// The resources. Memory and Disk are in bytes.
const (
	MilliCPU = queueing.MilliCPU
	Memory   = queueing.Memory
	Disk     = queueing.Disk
	GPU      = queueing.GPU
)

// MaxQueues is the most queues that a Config may have, root included.
const MaxQueues = queueing.MaxQueues

// What users read.
type (
	// Status is the state of one queue and all under it. Sums and counts include descendants.
	Status = queueing.Status
	// LimitStatus is the limit on one user or one group, with what they use of it.
	LimitStatus = queueing.LimitStatus
	// Wait says where waiting work stands in its queue, and what it waits for.
	Wait = queueing.Wait
	// Rejection is the error for work that is not allowed, or can never fit.
	Rejection = queueing.Rejection
	// FieldError is what is wrong with one field of a Config.
	FieldError = queueing.FieldError
)
