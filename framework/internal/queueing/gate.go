package queueing

import "fmt"

// gate is one bound with the sum of the work that it applies to: a queue's, or a user's or group's in a queue.
type gate struct {
	node *node
	// account is zero for the queue's own gate.
	account account
	// max is as configured. limit is the same, except that the root's takes in the cluster's capacity.
	max, limit vector
	// members counts the work that an account's gate is for.
	members int

	used vector
	// leaving is the part of used that is being preempted, and growing the part whose holders wait for more.
	leaving, growing vector
	// promised is what waits for preempted work to leave.
	promised vector

	// held is kept for overdue work, and heldFromGrowth is the part that even growth may not take.
	// holders is that work, in order. Each decision sets these afresh.
	held, heldFromGrowth vector
	holders              []*entry
}

func newGate(n *node, a account, bound vector) gate {
	return gate{node: n, account: a, max: bound, limit: bound}
}

func (g *gate) isAccount() bool { return g != &g.node.gate }

// free is what nobody holds.
func (g *gate) free() vector { return g.limit.less(g.used) }

// unpromised is what is free, less the promises that leaving work will not cover.
func (g *gate) unpromised() vector { return g.roomBeside(&vector{}) }

// room is what may be admitted now. Growth passes what is held for new work,
// which may well be waiting for the grower to end.
func (g *gate) room(growth bool) vector {
	if growth {
		return g.roomBeside(&g.heldFromGrowth)
	}
	return g.roomBeside(&g.held)
}

func (g *gate) roomBeside(held *vector) (room vector) {
	for d := range room {
		free := max(g.limit[d]-g.used[d], 0)
		room[d] = max(max(free-max(g.promised[d]-g.leaving[d], 0), 0)-held[d], 0)
	}
	return room
}

// settled is what will be used once preempted work has left and promises are kept.
func (g *gate) settled() vector { return g.used.less(g.leaving).plus(g.promised) }

// ceiling is the most room that waiting can bring to growth. It leaves out what
// waiting work holds, so that two growers never wait for each other.
func (g *gate) ceiling() vector { return g.limit.less(g.growing) }

func (g *gate) String() string {
	switch {
	case !g.isAccount():
		return "the max of queue " + g.node.path
	case g.account.group:
		return fmt.Sprintf("the limit on group %q in queue %s", g.account.name, g.node.path)
	}
	return fmt.Sprintf("the limit on user %q in queue %s", g.account.name, g.node.path)
}

// gatesOf returns the gates that w passes in n, narrowest first: its user's, its
// group's, then the queues' up to the root. An account's gate may be new, and unknown to its node.
func (n *node) gatesOf(w *Work) []*gate {
	var gates []*gate
	for _, a := range []account{{name: w.User}, {group: true, name: n.chargedGroup(w.Groups)}} {
		for up := n; up != nil; up = up.parent {
			// A fair queue orders by what each user holds, so it needs those sums even with no bound.
			bound, limited := up.limitOn(a)
			if !limited && (up != n || !n.fair || a.group) {
				continue
			}
			g := up.accounts[a]
			if g == nil {
				g = new(newGate(up, a, bound))
			}
			gates = append(gates, g)
		}
	}
	for ; n != nil; n = n.parent {
		gates = append(gates, &n.gate)
	}
	return gates
}
