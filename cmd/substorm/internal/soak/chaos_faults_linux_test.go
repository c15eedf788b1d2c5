package soak

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"time"
)

const (
	// slowestTakeover is what the manual promises.
	slowestTakeover = 15 * time.Second
	// slowestHandover is under the 8 s that a lease has left at the least, so a leader that leaves it to run out fails.
	slowestHandover = 7 * time.Second
	// longOutage outlasts every lease.
	longOutage = 12 * time.Second
)

// fault strikes a calm fleet, and undoes what would not heal by itself.
type fault struct {
	name string
	// limit is how long it may take until a replica leads anew, or 0 if none need.
	limit  time.Duration
	strike func(f *fleet, leader *replica) (takeover time.Duration)
}

// fewestFaults is how many of these even the shortest run has.
const fewestFaults = 5

var fleetFaults = []fault{
	{"SIGKILL", slowestTakeover, (*fleet).kill},
	{"dropped connections", 0, (*fleet).dropConnections},
	{"SIGSTOP in a transaction", slowestTakeover, (*fleet).freezeInTransaction},
	{"crash of the database", 0, (*fleet).crashDatabase},
	{"SIGTERM", slowestHandover, (*fleet).shutDown},
	{"SIGSTOP", slowestTakeover, (*fleet).freeze},
	{"cut off", slowestTakeover, (*fleet).cutOff},
	{"replies lost", slowestTakeover, (*fleet).loseReplies},
	{"outage of the database", slowestTakeover, (*fleet).stopDatabase},
	{"short SIGSTOP", 0, (*fleet).freezeBriefly},
}

// awaitTakeover returns how long after a time a replica began to lead.
func (f *fleet) awaitTakeover(struck time.Time) (took time.Duration) {
	f.must(until(func() error {
		_, since := f.leader()
		if took = since.Sub(struck); took < 0 {
			return errors.New("nobody has taken over")
		}
		return nil
	}))
	return took
}

// depose has a leader live through a takeover, and requires that it says so.
func (f *fleet) depose(leader *replica, struck time.Time, heal func()) time.Duration {
	took := f.awaitTakeover(struck)
	heal()
	f.must(until(func() error {
		log := leader.log()
		if term := log[strings.LastIndex(log, "msg=serving "):]; !strings.Contains(term, "no longer serving") {
			return fmt.Errorf("replica %s does not say that it was deposed", leader.name)
		}
		return nil
	}))
	return took
}

func (f *fleet) kill(leader *replica) time.Duration {
	struck := time.Now()
	_ = leader.end(syscall.SIGKILL)
	defer leader.start()
	return f.awaitTakeover(struck)
}

func (f *fleet) shutDown(leader *replica) time.Duration {
	struck := time.Now()
	f.must(leader.end(syscall.SIGTERM))
	defer leader.start()
	return f.awaitTakeover(struck)
}

func (f *fleet) freeze(leader *replica) time.Duration {
	leader.signal(syscall.SIGSTOP)
	return f.depose(leader, time.Now(), func() { leader.signal(syscall.SIGCONT) })
}

// freezeBriefly lasts about as long as what is left of the lease, so that it can end either way.
func (f *fleet) freezeBriefly(leader *replica) time.Duration {
	leader.signal(syscall.SIGSTOP)
	pause(f.Context(), 6*time.Second+rand.N(4*time.Second))
	leader.signal(syscall.SIGCONT)
	return 0
}

// freezeInTransaction holds a write up, freezes the leader, and lets the write go on. The leader then has the lock that all writers need.
func (f *fleet) freezeInTransaction(leader *replica) time.Duration {
	has := func(lock string) (found bool) {
		for end := time.Now().Add(time.Second); !found && time.Now().Before(end) && pause(f.Context(), 50*time.Millisecond); {
			query := `SELECT EXISTS (SELECT FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE application_name = $1 AND ` + lock + `)`
			f.must(f.pool.QueryRow(f.Context(), query, leader.name).Scan(&found))
		}
		return found
	}
	var struck time.Time
	f.must(until(func() error {
		obstacle, err := f.pool.Begin(f.Context())
		if err != nil {
			return err
		}
		_, err = obstacle.Exec(f.Context(), `LOCK TABLE substorm_commits IN EXCLUSIVE MODE`)
		isHeldUp := err == nil && has(`NOT granted`)
		if struck = time.Now(); isHeldUp {
			leader.signal(syscall.SIGSTOP)
		}
		if obstacle.Rollback(f.Context()) == nil && isHeldUp && has(`locktype = 'advisory' AND granted AND wait_event_type = 'Client'`) {
			return nil
		}
		leader.signal(syscall.SIGCONT)
		return errors.Join(errors.New("the leader was not caught in a transaction"), err)
	}))
	return f.depose(leader, struck, func() { leader.signal(syscall.SIGCONT) })
}

func (f *fleet) cutOff(leader *replica) time.Duration {
	leader.network.Refuse.Store(true)
	leader.network.Cut()
	return f.depose(leader, time.Now(), func() { leader.network.Refuse.Store(false) })
}

// loseReplies leaves the leader's requests to arrive, its commits and renewals among them.
func (f *fleet) loseReplies(leader *replica) time.Duration {
	leader.network.Mute.Store(true)
	return f.depose(leader, time.Now(), func() {
		leader.network.Cut()
		leader.network.Mute.Store(false)
	})
}

// dropConnections first loses the replies for a moment, so that commits are in doubt.
func (f *fleet) dropConnections(*replica) time.Duration {
	for range 4 {
		for _, r := range f.replicas {
			r.network.Mute.Store(true)
		}
		pause(f.Context(), rand.N(400*time.Millisecond))
		for _, r := range f.replicas {
			r.network.Cut()
			r.network.Mute.Store(false)
		}
		pause(f.Context(), rand.N(2*time.Second))
	}
	return 0
}

func (f *fleet) crashDatabase(*replica) time.Duration {
	f.must(f.database.end(syscall.SIGQUIT))
	f.database.start()
	f.awaitDatabase()
	return 0
}

// stopDatabase counts the takeover from the database's return.
func (f *fleet) stopDatabase(*replica) time.Duration {
	f.must(f.database.end(syscall.SIGINT))
	pause(f.Context(), longOutage/2)
	before := f.launches()
	pause(f.Context(), longOutage/2)
	for _, r := range f.replicas {
		if err := r.answers("/healthz"); err != nil {
			f.Errorf("with the database away: %v", err)
		}
	}
	if now := f.launches(); now > before {
		f.Errorf("%d tasks were launched with the database away", now-before)
	}
	back := time.Now()
	f.database.start()
	f.awaitDatabase()
	return f.awaitTakeover(back)
}

// launches counts the sandboxes that the scheduler has made.
func (f *fleet) launches() int {
	sandboxes, err := os.ReadDir(f.path("agents/tasks"))
	f.must(err)
	return len(sandboxes)
}
