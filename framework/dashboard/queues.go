package dashboard

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
)

const (
	// A tree shows so many queues, and so much waiting work, of which each queue has at most waitsEach.
	mostQueues, mostWaits, waitsEach = 100, 150, 20
)

type queueTree struct {
	Cluster  string
	Unserved bool
	Queues   []queueRow
	Waits    []waitRow
	// MoreQueues and MoreWaits count what is left out.
	MoreQueues, MoreWaits int
}

type queueRow struct {
	*queue.Status
	Name  string
	Depth int
	Uses  []use
}

// use is one resource of a queue. Share and Mark place the use and the guarantee on its bar, in per cent.
type use struct {
	Resource, Used, Guaranteed, Max string
	Share, Mark                     int64
}

type waitRow struct {
	queue.Wait
	Name, Needs string
}

type resource struct {
	key    queue.Resource
	name   string
	amount int64
}

func resourcesOf(r queue.Resources) []resource {
	return []resource{{queue.MilliCPU, "vcore", r.MilliCPU}, {queue.Memory, "memory", r.Memory}, {queue.GPU, "gpu", r.GPU}, {queue.Disk, "disk", r.Disk}}
}

func (r resource) text(amount int64) string {
	switch r.key {
	case queue.MilliCPU:
		return strconv.FormatFloat(float64(amount)/1000, 'f', -1, 64)
	case queue.GPU:
		return strconv.FormatInt(amount, 10)
	}
	return spec.Bytes(amount).String()
}

func showQueues(v *visit) error {
	found, err := v.service.Queues(v.ctx)
	if err != nil {
		return err
	}
	trees := make([]queueTree, len(found))
	for i := range found {
		trees[i] = queueTree{Cluster: found[i].Cluster, Unserved: found[i].Controller == ""}
		trees[i].add(&found[i].Root, 0)
	}
	return v.render(http.StatusOK, frame{Template: "queues", Title: "Queues", Live: true, Data: trees})
}

func (t *queueTree) add(s *queue.Status, depth int) {
	if len(t.Queues) < mostQueues {
		t.Queues = append(t.Queues, queueRow{s, s.Path[strings.LastIndexByte(s.Path, '.')+1:], min(depth, 4), usesOf(s)})
	} else {
		t.MoreQueues++
	}
	shown := min(len(s.Line), waitsEach, mostWaits-len(t.Waits))
	t.MoreWaits += len(s.Line) - shown
	for _, wait := range s.Line[:shown] {
		var needs []string
		for _, r := range resourcesOf(wait.Need) {
			if r.amount > 0 {
				needs = append(needs, r.text(r.amount)+" "+r.name)
			}
		}
		name, _, _ := strings.Cut(wait.ID, "@")
		t.Waits = append(t.Waits, waitRow{wait, name, strings.Join(needs, ", ")})
	}
	for i := range s.Queues {
		t.add(&s.Queues[i], depth+1)
	}
}

// usesOf has the cores, and each other resource that the queue bounds or guarantees.
func usesOf(s *queue.Status) (uses []use) {
	for i, r := range resourcesOf(s.Used) {
		guaranteed := resourcesOf(s.Guaranteed)[i].amount
		limit, bounded := s.Max[r.key]
		if r.key != queue.MilliCPU && !bounded && guaranteed == 0 && (r.key != queue.GPU || r.amount == 0) {
			continue
		}
		whole := float64(max(1, cmp.Or(s.Capacity[r.key], guaranteed), r.amount, guaranteed)) / 100
		u := use{Resource: r.name, Used: r.text(r.amount), Share: int64(float64(r.amount) / whole), Mark: int64(float64(guaranteed) / whole)}
		if guaranteed > 0 {
			u.Guaranteed = r.text(guaranteed)
		}
		if bounded {
			u.Max = r.text(limit)
		}
		uses = append(uses, u)
	}
	return uses
}
