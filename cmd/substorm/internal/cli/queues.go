package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
)

func (a *app) queuesCommand() *cobra.Command {
	return &cobra.Command{
		Use: "queues", Short: "Show the queues of 'serve --queues', their usage and who waits",
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.chosenCluster()
			if err != nil {
				return err
			}
			st, err := a.openState()
			if err != nil {
				return err
			}
			trees, err := st.service.Queues(cmd.Context())
			if err != nil {
				return err
			}
			trees = slices.DeleteFunc(trees, func(t framework.QueueTree) bool { return c.name != "" && t.Cluster != c.name })
			for _, tree := range trees {
				if tree.Controller == "" {
					a.warnf("no live controller serves %s, so its figures may be old and nothing is admitted", tree.Cluster)
				}
			}
			if a.shared.json() {
				return printJSON(a.stdout, append([]framework.QueueTree{}, trees...))
			}
			if len(trees) == 0 {
				a.notef("no queues %s; 'substorm serve --queues FILE' sets them up", st.where())
			}
			var lines []string
			for i := range trees {
				if len(trees) > 1 {
					lines = append(lines, " ", cleanLine("Cluster "+trees[i].Cluster+":"))
				}
				lines = append(lines, describeQueues(&trees[i].Root, time.Now())...)
			}
			return printLines(a.stdout, lines)
		},
	}
}

// queueResource is one of the things that queues share out.
type queueResource struct {
	key   queue.Resource
	label string
	// unit is how many of its figures make one in the metrics: cores, bytes or GPUs.
	unit float64
	of   func(queue.Resources) int64
}

var queueResources = []queueResource{
	{queue.MilliCPU, "vcore", 1000, func(r queue.Resources) int64 { return r.MilliCPU }},
	{queue.Memory, "memory", 1, func(r queue.Resources) int64 { return r.Memory }},
	{queue.Disk, "disk", 1, func(r queue.Resources) int64 { return r.Disk }},
	{queue.GPU, "gpu", 1, func(r queue.Resources) int64 { return r.GPU }},
}

func (r queueResource) text(amount int64) string {
	if r.key == queue.Memory || r.key == queue.Disk {
		return spec.Bytes(amount).String()
	}
	return strconv.FormatFloat(float64(amount)/r.unit, 'f', -1, 64)
}

func amountText(amount queue.Resources) string {
	var parts []string
	for _, r := range queueResources {
		if n := r.of(amount); n > 0 {
			parts = append(parts, r.text(n)+" "+r.label)
		}
	}
	return strings.Join(parts, ", ")
}

// walkQueues visits a queue and all under it, parents first.
func walkQueues(s *queue.Status, visit func(*queue.Status)) {
	visit(s)
	for i := range s.Queues {
		walkQueues(&s.Queues[i], visit)
	}
}

// shownInLine is how much of each queue's waiting work is listed.
const shownInLine = 10

func describeQueues(root *queue.Status, now time.Time) []string {
	// A resource that nothing bounds would add a row to every queue and say little.
	shown := slices.DeleteFunc(slices.Clone(queueResources), func(r queueResource) bool {
		configured := r.key == queue.MilliCPU
		walkQueues(root, func(s *queue.Status) {
			_, bounded := s.Max[r.key]
			configured = configured || bounded || r.of(s.Guaranteed) > 0
		})
		return !configured && (r.key == queue.Disk || r.of(root.Used)+r.of(root.Pending) == 0)
	})
	tree := table{{"QUEUE", "RUNNING", "WAITING", "RESOURCE", "USAGE", "USED", "GUARANTEED", "MAX", "PENDING"}}
	limits := table{{"QUEUE", "LIMIT-ON", "RUNNING", "USED", "MAX"}}
	waiting := table{{"QUEUE", "PLACE", "FRAMEWORK", "USER", "PRIORITY", "WAITED", "NEEDS", "WHY"}}
	walkQueues(root, func(s *queue.Status) {
		tree = append(tree, queueRows(s, shown)...)
		for _, l := range s.Limits {
			who := "user " + l.User
			if l.User == "" {
				who = "group " + l.Group
			}
			limits.add(s.Path, who, outOf(l.Running, l.MaxApplications), amountText(l.Used), quotaText(l.Max))
		}
		for _, w := range s.Line[:min(len(s.Line), shownInLine)] {
			key, _, _ := strings.Cut(w.ID, "@")
			waiting.add(s.Path, strconv.Itoa(w.Position), key, shorten(w.User), fmt.Sprint(w.Priority), span(now.Sub(w.Since)), amountText(w.Need), shorten(w.Reason))
		}
		if more := len(s.Line) - shownInLine; more > 0 {
			waiting.add(s.Path, "...", fmt.Sprint(more, " more"))
		}
	})
	return filledTables(tree, limits, waiting)
}

// queueRows has a row for each resource. Only the first names the queue.
func queueRows(s *queue.Status, resources []queueResource) (rows table) {
	name := strings.Repeat("  ", strings.Count(s.Path, ".")) + s.Path[strings.LastIndexByte(s.Path, '.')+1:]
	if s.Draining {
		name += " (draining)"
	}
	head := []string{name, outOf(s.Running, s.MaxApplications), strconv.Itoa(s.Waiting)}
	for _, r := range resources {
		unlessZero := func(n int64) string { return map[bool]string{true: r.text(n)}[n > 0] }
		limit := ""
		if n, bounded := s.Max[r.key]; bounded {
			limit = r.text(n)
		}
		used, guaranteed := r.of(s.Used), r.of(s.Guaranteed)
		bar := usageBar(used, guaranteed, cmp.Or(s.Capacity[r.key], guaranteed))
		rows.add(append(head, r.label, bar, r.text(used), unlessZero(guaranteed), limit, unlessZero(r.of(s.Pending)))...)
		head = []string{" ", " ", " "}
	}
	return rows
}

// usageBar draws # for what is used, + for the part of it that is borrowed, and = for an idle guarantee.
func usageBar(used, guaranteed, capacity int64) string {
	const width = 20
	if capacity <= 0 {
		return ""
	}
	cells := func(n int64) int {
		if n <= 0 {
			return 0
		}
		return max(1, int(float64(n)/float64(max(capacity, used, guaranteed))*width+0.5))
	}
	own := cells(used)
	if guaranteed > 0 {
		own = min(own, cells(guaranteed))
	}
	bar := strings.Repeat("#", own) + strings.Repeat("+", cells(used)-own) + strings.Repeat("=", max(0, cells(guaranteed)-cells(used)))
	return "[" + bar + strings.Repeat(".", width-len(bar)) + "]"
}

func outOf(n, limit int) string {
	if limit == 0 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%d/%d", n, limit)
}

func quotaText(quota queue.Quota) string {
	var parts []string
	for _, r := range queueResources {
		if n, bounded := quota[r.key]; bounded {
			parts = append(parts, r.text(n)+" "+r.label)
		}
	}
	return strings.Join(parts, ", ")
}
