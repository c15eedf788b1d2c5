package engine

import (
	"errors"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/admission"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// leaderState is what an Engine has for serving a cluster.
type leaderState struct {
	// serving is set while every Framework of the cluster is to be driven, and leading while this Engine is the one to do it.
	serving, leading bool
	// refused is set while another controller has the claim on the cluster, so that the wait is logged once.
	refused bool
	// claimed is set while the Session may have the claim on the cluster. resigned, if set, is closed once it has not,
	// or a release has failed. Each sync then tries that again.
	claimed  bool
	resigned chan struct{}
	// saves counts the steps that were decided while leading, and are still being stored.
	saves int

	// unserved has, by key, the unfinished Frameworks that the leader does not drive. They are tried again at nextRetry.
	unserved  map[string]*unserved
	nextRetry time.Time

	// admitter is set while leading with Queues.
	admitter  *admission.Admitter
	publisher admission.Publisher
}

// Serve starts or stops the driving of every Framework that belongs to the cluster, or to none yet.
// On stopping, it returns channels that are closed once the Engine has let go of those Frameworks and of the cluster.
func (e *Engine) Serve(on bool) (retiring []<-chan struct{}) {
	l := &e.leader
	l.serving = on
	if on {
		e.Nudge()
		return nil
	}
	if l.leading {
		e.stepDown()
	}
	if l.claimed {
		if l.resigned == nil {
			l.resigned = make(chan struct{})
		}
		retiring = append(retiring, l.resigned)
		e.Nudge()
	}
	e.Stats.update(func(s *Counts) { s.Standby = false })
	for _, d := range e.drivers {
		if !d.byName {
			retiring = append(retiring, d.retire())
		}
	}
	return retiring
}

func (e *Engine) clusterClaim() string { return store.ServeClaim(e.ClusterName) }

// claimAction is what a sync does about the claim on the cluster.
type claimAction int

const (
	leaveClaim claimAction = iota
	takeClaim
	checkClaim
	releaseClaim
)

// leadershipCall is a sync's dealing with the claim on the cluster. Only syncs deal with it, so their calls never overtake each other.
type leadershipCall struct {
	action claimAction
	err    error
}

func (c *leadershipCall) hasWon() bool { return c.action == takeClaim && c.err == nil }

func (c *leadershipCall) hasLost() bool {
	return c.action == checkClaim && errors.Is(c.err, store.ErrClaimLost)
}

func (e *Engine) planLeadership() leadershipCall {
	switch l := &e.leader; {
	case l.leading:
		return leadershipCall{action: checkClaim}
	case l.saves > 0:
		// A grant of the last term would be stored under the new claim, after the new queues had counted without it.
		// And a release would make those steps fail.
	case l.serving:
		l.claimed = true
		return leadershipCall{action: takeClaim}
	case l.claimed:
		return leadershipCall{action: releaseClaim}
	}
	return leadershipCall{action: leaveClaim}
}

// tendClusterClaim blocks on the store.
func (e *Engine) tendClusterClaim(call *leadershipCall) {
	switch call.action {
	case takeClaim:
		call.err = e.Session.Claim(e.ctx, e.clusterClaim())
	case checkClaim:
		call.err = e.Session.Check(e.ctx, e.clusterClaim())
	case releaseClaim:
		call.err = e.Session.Release(e.ctx, e.clusterClaim())
	case leaveClaim:
	}
}

func (e *Engine) finishLeadership(sync *syncCall) {
	l, call := &e.leader, &sync.leadership
	isRefused := call.action == takeClaim && errors.Is(call.err, store.ErrClaimed)
	if isRefused && l.serving && !l.refused {
		e.Logger.InfoContext(e.ctx, "waiting to take over", "reason", call.err)
	}
	l.refused = isRefused
	if !errors.Is(call.err, store.ErrClaimed) {
		e.noteStoreError(call.err)
	}
	if isRefused || call.action == releaseClaim && call.err == nil {
		l.claimed = false
	}
	if l.resigned != nil && (!l.claimed || l.serving || call.action == releaseClaim) {
		close(l.resigned)
		l.resigned = nil
	}
	if call.hasWon() && l.serving && sync.feedErr == nil {
		l.leading, l.unserved = true, map[string]*unserved{}
		e.Logger.InfoContext(e.ctx, "serving", "cluster", e.ClusterName)
		e.Leading(true)
	}
	if l.leading && l.admitter == nil && sync.list && sync.feedErr == nil {
		e.openQueues()
	}
	e.Stats.update(func(s *Counts) { s.Serving, s.Standby = l.leading, l.serving && !l.leading })
}

// stepDown ends this Engine's term as the leader. The queues' decisions that have not been stored go with it.
func (e *Engine) stepDown() {
	l := &e.leader
	if l.admitter != nil {
		l.admitter.Close()
	}
	l.leading, l.unserved, l.admitter = false, nil, nil
	l.publisher.Forget()
	e.Stats.update(func(s *Counts) { s.Serving, s.Standby = false, l.serving })
	e.Leading(false)
}

// beginLeadersSave returns the claims that a step needs besides its Framework's. A leader's needs the one on the
// cluster, so that the store refuses the grants of a leader that has been deposed. Call end once the save is over.
func (e *Engine) beginLeadersSave() (otherClaims []string, end func()) {
	l := &e.leader
	if !l.leading {
		return nil, func() {}
	}
	l.saves++
	return []string{e.clusterClaim()}, func() {
		l.saves--
		if l.saves == 0 && !l.leading {
			e.Nudge()
		}
	}
}
