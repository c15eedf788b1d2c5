package store

import (
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/spec"
)

// The latest run of each name is listed under some terms, such as its user and its labels, so that
// a page of a few among many need not pass over the others. A term only narrows a search: what it finds is still checked.

// Term is a short hash of something that is true of an object. Those that come of labels begin with labelMark.
type Term string

const labelMark = "l"

func termOf(mark string, parts ...string) Term {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return Term(mark + base64.RawURLEncoding.EncodeToString(sum[:6]))
}

// AnyOf is met by an object that has one of its terms.
type AnyOf []Term

// UserTerm is had by the work of a user.
func UserTerm(user string) Term { return termOf("u", user) }

// GroupTerm is had by what is shared with the group.
func GroupTerm(group string) Term { return termOf("g", group) }

// NameTerm is had by a name in every namespace.
func NameTerm(name string) Term { return termOf("n", name) }

// KindTerm is had by the objects of a kind.
func KindTerm(kind string) Term { return termOf("k", kind) }

// OwnerTerm is had by the children of an owner, or for "" by what is nobody's child.
func OwnerTerm(owner string) Term { return termOf("o", owner) }

// UnfinishedTerm is had by what has no verdict yet.
var UnfinishedTerm = termOf("a")

// manyLabels stands in for the labels of an object that has more than maxListedLabels, which bounds the rows of one submission.
var manyLabels = termOf(labelMark)

const maxListedLabels = 32

// HasLabel is met by the objects that have a label with one of some values, or with any if there are none.
func HasLabel(label string, values []string) AnyOf {
	if len(values) == 0 {
		return AnyOf{manyLabels, termOf(labelMark, "has", label)}
	}
	terms := AnyOf{manyLabels}
	for _, value := range values {
		terms = append(terms, termOf(labelMark, "is", label, value))
	}
	return terms
}

func labelTerms(labels map[string]string) (terms []Term) {
	if len(labels) > maxListedLabels {
		return []Term{manyLabels}
	}
	for label, value := range labels {
		terms = append(terms, termOf(labelMark, "has", label), termOf(labelMark, "is", label, value))
	}
	return terms
}

func headTerms(h *Head) []Term {
	_, name, _ := strings.Cut(h.Key, "/")
	terms := []Term{UserTerm(h.User), NameTerm(name), KindTerm(h.Kind), OwnerTerm(h.Owner)}
	for _, group := range SharedWith(h) {
		terms = append(terms, GroupTerm(group))
	}
	if !h.Finished {
		terms = append(terms, UnfinishedTerm)
	}
	return terms
}

// relisting is a head that a transaction has changed.
type relisting struct {
	head Head
	// isNew is set if the transaction has made the object, and submitted if it has stored its Metadata.
	isNew     bool
	submitted *spec.Metadata
}

func (t *tx) noteForListing(h *Head, isNew bool) {
	if t.relistings == nil {
		t.relistings = map[int64]*relisting{}
	}
	if t.relistings[h.ID] == nil {
		t.relistings[h.ID] = &relisting{isNew: isNew}
	}
	t.relistings[h.ID].head = *h
}

// relistAll comes at the end of a transaction, so that each object is listed once, as it has been left.
func (t *tx) relistAll() {
	for _, id := range slices.Sorted(maps.Keys(t.relistings)) {
		t.relist(t.relistings[id])
	}
}

func (t *tx) relist(r *relisting) {
	h := &r.head
	var was, next []Term
	if !r.isNew {
		_, _ = get(t, only(h, TermsRow), &was) // if it is damaged, a few rows are left that find nothing
	}
	if h.Latest {
		next = slices.Compact(slices.Sorted(slices.Values(append(headTerms(h), t.labelTermsOf(r, was)...))))
	}
	if slices.Equal(was, next) {
		return
	}
	listed := func(term Term) rows.Key {
		return rows.Key{Section: ListingRows, Name: string(term) + h.Key, Index: h.ID}
	}
	for _, term := range was {
		if !slices.Contains(next, term) {
			t.Delete(rows.One(listed(term)))
		}
	}
	for _, term := range next {
		if !slices.Contains(was, term) {
			t.Put(rows.Row{Key: listed(term)})
		}
	}
	put(t, only(h, TermsRow), 0, &next)
}

// labelTermsOf decodes the object only if it was not listed before.
func (t *tx) labelTermsOf(r *relisting, was []Term) []Term {
	switch {
	case r.submitted != nil:
		return labelTerms(r.submitted.Labels)
	case len(was) > 0:
		return slices.DeleteFunc(slices.Clone(was), func(term Term) bool { return !strings.HasPrefix(string(term), labelMark) })
	}
	var record struct{ Metadata spec.Metadata }
	if need(t, only(&r.head, SubmittedRow), &record) != nil {
		return []Term{manyLabels} // so that a list by labels tells of the damage
	}
	return labelTerms(record.Metadata.Labels)
}

// ListAll lists the objects of a database that has been filled by other means than a Store.
func ListAll(in rows.Tx) {
	t := &tx{Tx: in, db: rows.NewMemory()} // which lends its decoder
	for _, h := range t.Heads(rows.Query{Index: rows.ByLatest, Last: afterEveryKey}) {
		t.relist(&relisting{head: h})
	}
}

// stretch is all the keys that meet a condition, from some key up to end.
type stretch struct {
	keys []string
	end  string
}

// stretchOf reads up to n keys for each term.
func (t *tx) stretchOf(terms AnyOf, first, last string, n int) stretch {
	s := stretch{end: last}
	for _, term := range terms {
		span := rows.Span{First: rows.Key{Section: ListingRows, Name: string(term) + first}, Last: rows.Named(0, ListingRows, string(term)+s.end).Last}
		found := t.keys(span.Take(n))
		for _, row := range found {
			s.keys = append(s.keys, row.Name[len(term):])
		}
		if len(found) == n {
			s.end = s.keys[len(s.keys)-1]
		}
	}
	slices.Sort(s.keys)
	if s.keys = slices.DeleteFunc(slices.Compact(s.keys), func(key string) bool { return key > s.end }); len(s.keys) > n {
		s.keys, s.end = s.keys[:n], s.keys[n-1]
	}
	return s
}

func (s stretch) rulesOut(key string) bool {
	_, has := slices.BinarySearch(s.keys, key)
	return !has && key <= s.end
}

// candidates returns up to n latest heads, among which are all from the key first to the key end that meet
// the conditions. It goes by the rarest condition, so the number of queries does not grow with what that leaves out.
func (t *tx) candidates(conditions []AnyOf, first, last string, n int) (heads []Head, end string) {
	if len(conditions) == 0 {
		if heads = t.Heads(rows.Query{Index: rows.ByLatest, Text: first, Last: last, Limit: n}); len(heads) == n {
			return heads, heads[n-1].Key
		}
		return heads, last
	}
	var stretches []stretch
	for _, terms := range conditions {
		stretches = append(stretches, t.stretchOf(terms, first, last, n))
	}
	rarest := slices.MaxFunc(stretches, func(a, b stretch) int { return strings.Compare(a.end, b.end) })
	keys := slices.DeleteFunc(slices.Clone(rarest.keys), func(key string) bool {
		return slices.ContainsFunc(stretches, func(s stretch) bool { return s.rulesOut(key) })
	})
	if len(keys) > 0 {
		heads = t.Heads(rows.Query{Index: rows.ByLatest, Text: keys[0], Last: keys[len(keys)-1], Keys: keys})
	}
	return heads, rarest.end
}
