package manifest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

const rootQueue = "root"

// writtenQueue is a queue of the file, in its place in the tree.
type writtenQueue struct {
	node *yamldoc.Node
	// path is where it is written, and name what it is called, in lower case.
	path, name string
	parent     *writtenQueue
	children   []*writtenQueue
}

func (q *writtenQueue) site() queueSite {
	at := queueSite{q.path, cmp.Or(q.name, `""`)}
	for up := q.parent; up != nil; up = up.parent {
		at.queue = up.name + "." + at.queue
	}
	return at
}

func (q *writtenQueue) adopt(child *writtenQueue) {
	child.parent, q.children = q, append(q.children, child)
}

func (q *writtenQueue) depth() int {
	if q.parent == nil {
		return 0
	}
	return 1 + q.parent.depth()
}

// nestedQueues returns the queues in the list at path, with those nested in them. Its shape is checked later.
func nestedQueues(list *yamldoc.Node, path string) []*writtenQueue {
	if list == nil {
		return nil
	}
	var queues []*writtenQueue
	for i, item := range list.Items {
		q := &writtenQueue{node: item, path: yamldoc.Index(path, i)}
		if name := item.Get("name"); name != nil {
			q.name = strings.ToLower(name.Text)
		}
		for _, child := range nestedQueues(item.Get("queues"), yamldoc.Field(q.path, "queues")) {
			q.adopt(child)
		}
		queues = append(queues, q)
	}
	return queues
}

// tree arranges a partition's queues under one root, and finds which form they are in.
func (p *partitionReader) tree(partition queueSite) (*writtenQueue, error) {
	at := partition.at("queues")
	top := nestedQueues(p.root.Get(at.path), at.path)
	if len(top) == 0 {
		return nil, p.errorf(at, "must list at least one queue")
	}
	i := slices.IndexFunc(top, func(q *writtenQueue) bool { return q.name == rootQueue })
	p.flat = slices.ContainsFunc(top, func(q *writtenQueue) bool { return q.node.Get("children") != nil }) ||
		i >= 0 && len(top) > 1 && top[i].node.Get("resources") != nil
	root := &writtenQueue{path: at.path, name: rootQueue}
	if i >= 0 && (p.flat || len(top) == 1) {
		root = top[i]
	} else if i >= 0 {
		p.warnf(queueSite{top[i].path, "root.root"}, "it stands beside other queues, so it is not the root; nest them under its queues, or list them as its children")
	}
	if p.flat {
		if err := p.link(top, root); err != nil {
			return nil, err
		}
	}
	for _, q := range top {
		if q.parent == nil && q != root {
			root.adopt(q)
		}
	}
	return root, nil
}

// link gives the queues of the flat form the children that they list.
func (p *partitionReader) link(top []*writtenQueue, root *writtenQueue) error {
	byName := map[string]*writtenQueue{}
	for _, q := range top {
		if first := byName[q.name]; first != nil && q.name != "" {
			return p.errorf(q.site().at("name"), "the queue on line %d has the same name; queues that stand side by side must differ", first.node.Line)
		}
		byName[q.name] = q
	}
	for _, q := range top {
		var children []string
		if err := decodeAt(q.node.Get("children"), q.site().at("children"), &children); err != nil {
			return err
		}
		for i, name := range children {
			child, at := byName[strings.ToLower(name)], q.site().item("children", i)
			switch {
			case child == nil:
				return p.errorf(at, "no queue named %s stands beside it", yamldoc.Quote(name))
			case child.parent != nil:
				return p.errorf(at, "%s is already a child of %s", yamldoc.Quote(name), yamldoc.Quote(child.parent.name))
			case child == root:
				return p.errorf(at, "root cannot be a child")
			}
			for up := q; up != nil; up = up.parent {
				if up == child {
					return p.errorf(at, "%s would be its own ancestor", yamldoc.Quote(name))
				}
			}
			if q.adopt(child); child.depth() > yamldoc.MaxDepth {
				return p.errorf(at, "queues are nested more than %d deep", yamldoc.MaxDepth)
			}
		}
	}
	return nil
}

// openToAll lets everyone submit, except where the file itself says who may.
func openToAll(q *queue.Queue) {
	if !restricts(*q) {
		q.SubmitACL = "*"
	} else if q.SubmitACL == "" {
		for i := range q.Queues {
			openToAll(&q.Queues[i])
		}
	}
}

func restricts(q queue.Queue) bool {
	return q.SubmitACL != "" || slices.ContainsFunc(q.Queues, restricts)
}
