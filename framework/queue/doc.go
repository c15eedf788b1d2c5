// Package queue has the configuration and the status of queues, with which teams share one cluster.
// The model is YuniKorn's tree of queues, applied to whole Frameworks: each gets all that it asks for, or waits.
//
// Give a [Config] to a Controller as framework.Config.Queues, and read a [Status] from Controller.Queues.
// Package manifest reads a Config from YuniKorn's queues.yaml.
//
// The manual's docs/queues.md has the file and the main rules. For the fields of these aliases, ask go doc
// about framework/internal/queueing. The rarer rules follow.
//
// # Configuration
//
// A max may be at most any ancestor's. Under a parent that sets MaxApplications, each child sets one that is no
// larger. In a file, cpu, ephemeral-storage, nvidia.com/gpu and amd.com/gpu are other names of the resources, a
// partition's limits are root's, and a root is put above the top level unless that is the one queue root. A
// placement rule other than fixed turns the dots of a name that is not a full path into _dot_. A removed queue
// keeps its own max and limits until a restart, and its ancestors' after that.
//
// # Capacity
//
// A task's part of the charge comes back once it has ended for good and Aurora shows it gone, or it is written
// off. A new controller adds up the stored charges before it admits anything. A Framework that started before
// there were queues stays outside them, and one whose growth is rejected carries on at its size.
//
// A resource that root's max leaves out is bounded by the cluster's offers plus what the queues run there, and
// against that each task counts with its executor. Admission goes by the median of the last five readings of
// the offers. Those vanish for some seconds whenever Aurora uses or declines them, so nothing is preempted for
// a shortage until it has lasted 10 s and two poll intervals.
//
// Work takes its turn only once each of its task roles is known to fit some agent. Aurora does not tell an
// agent's size, so that is taken to be its offer plus the tasks that run there, and what other Mesos frameworks
// use is not seen. An agent counts for 10 minutes after it was last seen, and one that has never made an offer
// is taken to meet any constraint. If no agent can be seen, work is admitted unchecked. It goes back in line if
// it has placed no task after 30 s and then turns out not to fit. The tier revocable is not checked.
//
// # Starvation
//
// The clock runs only for the first and the oldest work in each line, so that a long backlog does not undo
// priorities and shares. Work that needs other kinds of resource, or falls under another limit, is another
// line. A restart sets the clocks back.
//
// Room is held only up to the first limit or max that blocks the work. Growth may use that room, and so may a
// guarantee after preemption.delay, if the work would be borrowing it. If the work needs room that a service
// holds, the hold lasts until one of them is stopped. If Frameworks that are growing stall each other, the
// youngest is preempted after starvation.delay, whatever its guarantee or policy.
//
// # Preemption
//
// A victim does not fit within the guarantee of its queue, or of a parent that it does not share with the
// claimant. So it has no claim of its own, and preemption never loops. If 20,000 steps of search do not find
// the fewest victims, the set is one from which none can be spared. Victims stay charged until they have
// stopped, and their room goes to nobody but the claimant. A user's or a group's limit never preempts. A
// Framework that another controller has taken up is still charged, but cannot be preempted until the one that
// serves has it back.
//
// # Cost
//
// A decision does not look through the waiting work. With 100 queues, an admission takes about 0.07 ms with
// 1,000 waiting and 0.11 ms with 10,000, on two cores of an AMD EPYC. The benchmarks of
// framework/internal/queueing measure that.
package queue
