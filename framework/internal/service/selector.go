package service

import (
	"fmt"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/kind"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/internal/lazy"
)

// Selector chooses among objects. An object must meet every field that is set, so the zero value takes them all.
type Selector struct {
	// Kind, Namespace and Name each take only the objects that have it.
	Kind, Namespace, Name string
	// Labels is a list of conditions with commas between them, as in Kubernetes:
	// "team=vision", "stage!=test", "size in (s,m)", "size notin (l)", "urgent" and "!urgent".
	Labels string
	// User is who submitted it.
	User string
	// Owner takes only the children of the object with that Ref, and TopLevel only what is nobody's child.
	Owner    string
	TopLevel bool
	// Unfinished leaves out what has its verdict.
	Unfinished bool
}

// matcher is a Selector that is ready for use.
type matcher struct {
	Selector
	conditions []condition
}

// condition holds if the label is there with one of the values, or with any if there are none. negated turns that round.
type condition struct {
	label   string
	values  []string
	negated bool
}

var conditionSyntax = lazy.Regexp(`^\s*(?:!\s*([^\s,=!()]+)|([^\s,=!()]+)(?:\s*(==?|!=)\s*([^\s,=()]*)|\s+(in|notin)\s*\(([^()]*)\))?)\s*(?:,|$)`)

const (
	maxLabelSelector = 4096
	// maxLookups bounds the values of labels that are looked up for one page. The other conditions are only checked.
	maxLookups = 64
)

func (s Selector) compile() (*matcher, error) {
	if s.Kind != "" && kind.New(s.Kind) == nil {
		return nil, fmt.Errorf("%w: there is no kind %q", ErrInvalid, s.Kind)
	}
	if len(s.Labels) > maxLabelSelector {
		return nil, fmt.Errorf("%w: a label selector may have at most %d bytes", ErrTooLarge, maxLabelSelector)
	}
	m := &matcher{Selector: s}
	for rest := strings.TrimSpace(s.Labels); rest != ""; {
		found := conditionSyntax().FindStringSubmatch(rest)
		if found == nil {
			return nil, fmt.Errorf(`%w: the label selector cannot be read from %q on; write conditions such as "a=b,c!=d,e in (f,g),h,!i"`, ErrInvalid, rest)
		}
		absent, label, comparison, value, membership, values := found[1], found[2], found[3], found[4], found[5], found[6]
		c := condition{label: absent + label, negated: absent != "" || comparison == "!=" || membership == "notin"}
		if comparison != "" {
			c.values = []string{value}
		}
		if membership != "" {
			for value := range strings.SplitSeq(values, ",") {
				c.values = append(c.values, strings.TrimSpace(value))
			}
		}
		m.conditions, rest = append(m.conditions, c), rest[len(found[0]):]
	}
	return m, nil
}

// listedUnder returns what the store can look up of the selector.
func (m *matcher) listedUnder() (all []store.AnyOf) {
	add := func(applies bool, term store.Term) {
		if applies {
			all = append(all, store.AnyOf{term})
		}
	}
	add(m.Kind != "", store.KindTerm(m.Kind))
	add(m.Name != "", store.NameTerm(m.Name))
	add(m.User != "", store.UserTerm(m.User))
	add(m.Owner != "" || m.TopLevel, store.OwnerTerm(m.Owner))
	add(m.Unfinished, store.UnfinishedTerm)
	left := maxLookups
	for _, c := range m.conditions {
		if terms := store.HasLabel(c.label, c.values); !c.negated && len(terms) <= left {
			all, left = append(all, terms), left-len(terms)
		}
	}
	return all
}

func allows(wanted, got string) bool { return wanted == "" || wanted == got }

// matchesHead applies all that needs no decoding, but for Unfinished.
func (m *matcher) matchesHead(h *store.Head) bool {
	namespace, name, _ := strings.Cut(h.Key, "/")
	return allows(m.Kind, h.Kind) && allows(m.Namespace, namespace) && allows(m.Name, name) && allows(m.User, h.User) &&
		allows(m.Owner, h.Owner) && (!m.TopLevel || h.Owner == "")
}

func (m *matcher) matchesLabels(labels map[string]string) bool {
	for _, c := range m.conditions {
		value, present := labels[c.label]
		holds := present && (c.values == nil || slices.Contains(c.values, value))
		if holds == c.negated {
			return false
		}
	}
	return true
}
