package local

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/substorm-dev/substorm/internal/memnet"
)

// Stage is a step of a failover. During one, the scheduler's address plays the
// standby that takes over. Tasks keep running and nothing is forgotten.
type Stage int

// The stages, in the order in which a failover goes from Leading back to Leading.
const (
	// Leading is the normal state.
	Leading Stage = iota
	// LeaderDead follows a crash, which cuts every connection. Calls are
	// redirected to an address that refuses connections, and so says ZooKeeper.
	LeaderDead
	// NoLeader has calls answered with HTTP 503, and no member in ZooKeeper.
	NoLeader
	// Loading has calls answered with ERROR_TRANSIENT.
	Loading
)

type leadership struct {
	stage Stage
	dead  *net.TCPAddr // where the crashed leader was
	// term counts the requests for a stage, so that a newer one cancels a failover under way.
	term    int
	changed chan struct{} // wakes the announcer
}

// SetStage puts the scheduler in one stage of a failover until it is called again.
func (s *Scheduler) SetStage(stage Stage) error {
	if stage < Leading || stage > Loading {
		return fmt.Errorf("local: %d is not a Stage", stage)
	}
	err := ErrClosed
	s.do(func() { err = s.enter(stage) })
	return err
}

// FailOver crashes the leader and returns. LeaderDead, NoLeader and Loading
// then last for the given time each. On Aurora the first takes about 15 s.
func (s *Scheduler) FailOver(each time.Duration) error {
	err := ErrClosed
	s.do(func() {
		if err = s.enter(LeaderDead); err != nil {
			return
		}
		term := s.term
		for i, stage := range []Stage{NoLeader, Loading, Leading} {
			s.cluster.After(time.Duration(i+1)*each, func() {
				if s.term == term {
					s.setStage(stage)
				}
			})
		}
	})
	return err
}

func (s *Scheduler) enter(stage Stage) error {
	if stage == LeaderDead {
		if err := s.crash(); err != nil {
			return err
		}
	}
	s.term++
	s.setStage(stage)
	return nil
}

func (s *Scheduler) setStage(stage Stage) {
	s.stage = stage
	s.config.OnChange()
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

func (s *Scheduler) crash() error {
	if s.dead == nil {
		// The port is never given back, so no task or other scheduler will answer on it.
		ports := []int32{memnet.FirstPort - 1}
		if s.memory == nil {
			if ports, _ = s.ports.take(1); ports == nil {
				return errors.New("local: no port is free to stand for the dead leader")
			}
		}
		s.dead = &net.TCPAddr{IP: s.address.IP, Port: int(ports[0])}
	}
	for conn, toLeader := range s.conns {
		if toLeader {
			_ = conn.Close() // it may have closed already
		}
	}
	return nil
}

// AddStandby starts a scheduler that never leads, and returns its URL. It
// redirects to the leader, and stops with it at Close.
func (s *Scheduler) AddStandby() (string, error) {
	url, err := "", ErrClosed
	s.do(func() {
		var listener net.Listener
		if listener, err = s.listen(&net.TCPAddr{IP: s.address.IP}); err == nil {
			s.serve(listener, true)
			url = "http://" + listener.Addr().String()
		}
	})
	return url, err
}

// leaderView is what one address knows about who leads.
type leaderView struct {
	leader *net.TCPAddr // nil if nobody does
	isSelf bool
	ready  bool // its storage is loaded
}

func (s *Scheduler) leaderView(standby bool) (v leaderView) {
	s.do(func() {
		switch s.stage {
		case LeaderDead:
			v.leader = s.dead
		case Loading, Leading:
			v = leaderView{leader: s.address, isSelf: !standby, ready: !standby && s.stage == Leading}
		}
	})
	return v
}

// turnAway answers a request that only the leader can, and reports whether it did.
func (v leaderView) turnAway(w http.ResponseWriter, r *http.Request) bool {
	switch {
	case v.leader == nil:
		writeErrorPage(w, http.StatusServiceUnavailable, "No Leader Found") // clients know the page by these words
	case !v.isSelf:
		w.Header().Set("Location", "http://"+v.leader.String()+r.URL.RequestURI())
		w.WriteHeader(http.StatusTemporaryRedirect)
	}
	return !v.isSelf
}

func (v leaderView) writeHealth(w http.ResponseWriter) {
	switch {
	case v.isSelf:
		writeText(w, http.StatusOK, "Current status: This is the leading scheduler.\n")
	case v.leader != nil:
		writeText(w, http.StatusServiceUnavailable, "Current status: Another instance is the leading scheduler.\n")
	default:
		writeText(w, http.StatusBadGateway, "Current status: There is no leading scheduler or the leader is unknown.\n")
	}
}
