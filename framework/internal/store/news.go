package store

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// AnyObject is the subject that has news of every change to an object.
const AnyObject = "*"

// Itself returns the subject that has news of an object, but not of its metrics, its arrivals or its children.
func Itself(uid string) string { return uid + " itself" }

// news wakes those in this process who wait for a change.
type news struct {
	mu        sync.Mutex
	bySubject map[string][]chan struct{}
	posts     atomic.Int64
}

// appendSubjects adds the subjects that are concerned by what has happened to an object after a revision.
func appendSubjects(to []string, h *Head, after int64) []string {
	if h.Revision > after {
		to = append(to, Itself(h.UID))
	}
	if _, owner, isChild := strings.Cut(h.Owner, "@"); isChild {
		to = append(to, owner)
	}
	return append(to, h.UID, AnyObject)
}

// Subscribe returns a channel that receives after any of some subjects has news. A subject is a UID, which has news
// of that object and its children; [Itself]; a name that is claimed or released; Revocations; or AnyObject.
//
// What is written through this Store is news at once. What other processes write is news when Relay passes it on.
func (s *Store) Subscribe(subjects ...string) (news <-chan struct{}, unsubscribe func()) {
	n, ch := &s.news, make(chan struct{}, 1)
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.bySubject == nil {
		n.bySubject = map[string][]chan struct{}{}
	}
	for _, subject := range subjects {
		n.bySubject[subject] = append(n.bySubject[subject], ch)
	}
	return ch, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		for _, subject := range subjects {
			n.bySubject[subject] = slices.DeleteFunc(n.bySubject[subject], func(other chan struct{}) bool { return other == ch })
			if len(n.bySubject[subject]) == 0 {
				delete(n.bySubject, subject)
			}
		}
	}
}

// Relay tells the subscribers of what has changed after a revision, and returns the revision for its next call.
// When it cannot tell what has changed, as for a revision of -1, it wakes them all.
func (s *Store) Relay(ctx context.Context, revision int64) int64 {
	feed, err := s.FeedSince(ctx, revision)
	if err == nil {
		for i := range feed.Heads {
			s.news.post(appendSubjects(nil, &feed.Heads[i], revision)...)
		}
		if feed.Revision != revision && s.revokedSince(ctx, revision) {
			s.news.post(Revocations)
		}
		return feed.Revision
	}
	if revision, err = s.Revision(ctx); err != nil {
		revision = -1
	}
	s.news.postToAll()
	return revision
}

// News returns a count that rises before any subscriber is woken, and at each write. A read that began at some count has all the news up to that.
func (s *Store) News() int64 { return s.news.posts.Load() }

func (n *news) post(subjects ...string) {
	n.posts.Add(1)
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, subject := range subjects {
		wake(n.bySubject[subject])
	}
}

func (n *news) postToAll() {
	n.posts.Add(1)
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, channels := range n.bySubject {
		wake(channels)
	}
}

func wake(channels []chan struct{}) {
	for _, ch := range channels {
		select {
		case ch <- struct{}{}:
		default:
		}
	}
}
