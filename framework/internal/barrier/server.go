// Package barrier is the controller's end of the barrier. It tells a task, from the
// store alone, whether it may start and where its peers are.
//
// A task asks for Path + "UID/AURORA-TASK-ID?try=N", and its request is held until it
// may start or a while has passed. The other end is translate's scripts/barrier.sh.
//
//	200  Start. The body is a release.
//	202  Wait: the controller is timing the gang, or a peer is getting ready, so the task's own clock starts again.
//	409  Wait, and give up with 201 after the barrier's timeout.
//	410  Give up with 200: the roster cannot be filled in for this gang.
//	422  Give up with 210: a variable of the roster is too long.
//
// These have one line of text that says why. Any other answer is no answer.
//
// In a Framework with no barrier, a task asks in the same way for the addresses of the TaskRoles that it needs
// Running, from scripts/addresses.sh. It gets 409 while some of their tasks are not running, until it adds "&now=ITS-TASKROLE".
package barrier

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/roster"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// Path is the prefix of the paths that a Server serves. It must be left on.
const Path = "/barrier/"

const (
	// firstHold is short, so that a task soon says what it is waiting for.
	firstHold = 2 * time.Second
	laterHold = 15 * time.Second
	// keptFor is how long a view outlives the last request for it.
	keptFor = time.Minute
)

// Store is what a Server reads.
type Store interface {
	Load(ctx context.Context, uid string) (*store.Snapshot, error)
	Head(ctx context.Context, ref store.Ref) (*store.Head, error)
}

// Server answers tasks. It has goroutines only while some are asking.
type Server struct {
	Store Store
	// Subscribe tells when this process has stored a change to a Framework.
	Subscribe func(uids ...string) (news <-chan struct{}, unsubscribe func())
	// PollInterval paces the looks for what other processes have stored.
	PollInterval time.Duration
	// SandboxURL is as for roster.NewGang.
	SandboxURL func(host, taskID string) string
	// Arrive has it stored that a task has asked, which it does only once it is ready to start.
	// It returns false if this process does not drive the Framework.
	Arrive func(key, uid, taskID string) bool
	// Post, if set, passes that on to the process which does.
	Post func(context.Context, store.Arrival) error
	// MaxHeld is how many requests may be held. Any more are answered at once.
	MaxHeld int

	mu        sync.Mutex
	followers map[string]*follower
	requests  int
}

// follower keeps a view of one Framework for all the requests about it. Server.mu guards it.
type follower struct {
	users int
	stop  context.CancelFunc
	// expiry drops the follower once no request has used it for keptFor.
	expiry *time.Timer

	view *view
	// current is set once view has been compared with the store, and err if that failed.
	current bool
	err     error
	// changed is closed, and replaced, when any of those three is set.
	changed chan struct{}
}

// request is what a task asks. now is its TaskRole once it will wait no longer for its servers.
type request struct{ uid, taskID, now string }

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	uid, taskID, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, Path), "/")
	hold := laterHold
	if r.URL.Query().Get("try") == "0" {
		hold = firstHold
	}
	a := s.await(r.Context(), request{uid, taskID, r.URL.Query().Get("now")}, hold)
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Length", strconv.Itoa(length(a.body)))
	w.WriteHeader(a.status)
	for _, piece := range a.body {
		if _, err := io.WriteString(w, piece); err != nil {
			return // The task sees that the reply is short, and asks again.
		}
	}
}

// await returns the first answer that is not to wait, or the one that holds after hold.
func (s *Server) await(ctx context.Context, r request, hold time.Duration) answer {
	w, crowded := s.join(ctx, r.uid)
	defer s.leave(r.uid, w)
	began, announced := time.Now(), false
	for {
		s.mu.Lock()
		v, current, err, changed := w.view, w.current, w.err, w.changed
		s.mu.Unlock()

		a := say(http.StatusServiceUnavailable, "the controller cannot read its store")
		switch {
		case !current:
		case errors.Is(err, store.ErrNotFound):
			return say(http.StatusNotFound, "this controller does not know the Framework")
		case err != nil:
			return a
		default:
			a = v.answer(r)
			if !announced && v.awaits(r.taskID) {
				announced = s.Arrive(v.framework.Key(), r.uid, r.taskID)
				if !announced && s.Post != nil {
					m := v.live[r.taskID]
					announced = s.Post(ctx, store.Arrival{UID: r.uid, TaskRole: m.Role.Name, Index: m.Index, AuroraTaskID: r.taskID}) == nil
					hold = min(hold, firstHold) // the driver can miss it, as in a takeover
				}
				if !announced && a.isWait() {
					return say(http.StatusServiceUnavailable, "this controller no longer drives the Framework")
				}
			}
			if !a.isWait() || crowded {
				return a
			}
			hold = min(hold, v.longestHold())
		}
		select {
		case <-changed:
		case <-time.After(hold - time.Since(began)):
			return a
		case <-ctx.Done():
			return a
		}
	}
}

func (s *Server) join(ctx context.Context, uid string) (w *follower, crowded bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w = s.followers[uid]
	if w == nil {
		if s.followers == nil {
			s.followers = map[string]*follower{}
		}
		w = &follower{changed: make(chan struct{})}
		s.followers[uid] = w
	} else if w.users == 0 {
		w.expiry.Stop()
	}
	w.users++
	if w.users == 1 {
		ctx, w.stop = context.WithCancel(context.WithoutCancel(ctx))
		go s.follow(ctx, uid, w, w.view)
	}
	s.requests++
	return w, s.requests > s.MaxHeld
}

func (s *Server) leave(uid string, w *follower) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests--
	w.users--
	if w.users > 0 {
		return
	}
	w.stop()
	w.current = false
	if w.view == nil {
		delete(s.followers, uid)
		return
	}
	w.expiry = time.AfterFunc(keptFor, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.followers[uid] == w && w.users == 0 {
			delete(s.followers, uid)
		}
	})
}

// follow keeps a follower up to date until ctx ends. v is its last view, or nil.
func (s *Server) follow(ctx context.Context, uid string, w *follower, v *view) {
	news, unsubscribe := s.Subscribe(uid)
	defer unsubscribe()
	for {
		var err error
		v, err = s.refresh(ctx, uid, v)
		s.mu.Lock()
		if ctx.Err() == nil && (!w.current || w.view != v || err != nil) {
			close(w.changed)
			w.view, w.current, w.err, w.changed = v, true, err, make(chan struct{})
		}
		s.mu.Unlock()
		select {
		case <-news:
		case <-time.After(s.PollInterval):
		case <-ctx.Done():
			return
		}
	}
}

// refresh returns a view of the stored revision, which is v if that still is one.
func (s *Server) refresh(ctx context.Context, uid string, v *view) (*view, error) {
	if v != nil {
		head, err := s.Store.Head(ctx, store.Ref{UID: uid})
		if err != nil {
			return nil, err
		}
		if head.Revision == v.revision {
			return v, nil
		}
	}
	snapshot, err := s.Store.Load(ctx, uid)
	if err != nil {
		return nil, err
	}
	if snapshot.Head.Removed || !roster.IsUsed(&snapshot.Record.Framework.Spec) {
		return nil, store.ErrNotFound
	}
	return newView(&snapshot.Record.Framework, snapshot.Head.Revision, s.SandboxURL), nil
}
