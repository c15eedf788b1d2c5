package spec

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/substorm-dev/substorm/framework/internal/patterns"
	"github.com/substorm-dev/substorm/internal/lazy"
)

// FieldError is what is wrong with one field of a spec.
type FieldError struct {
	// Field is written as in a spec file, such as spec.taskRoles[0].task.env.MODE.
	Field   string
	Message string
}

func (e *FieldError) Error() string { return e.Field + ": " + e.Message }

// maxFaults is the number of faults that a checker keeps.
const maxFaults = 100

// checker keeps the faults found, so that checks can follow one another plainly.
type checker struct {
	all []*FieldError
	// roles has a Framework's TaskRoles by name.
	roles map[string]*TaskRole
	// processNames has those of all TaskRoles, once hasProcess has been asked.
	processNames map[string]bool
	patterns     patterns.Budget
}

// require notes a fault, unless it follows another of the same field.
func (c *checker) require(ok bool, path, format string, args ...any) {
	n := len(c.all)
	if !ok && n < maxFaults && (n == 0 || c.all[n-1].Field != path) {
		c.all = append(c.all, &FieldError{Field: path, Message: fmt.Sprintf(format, args...)})
	}
}

func firstOf(faults []*FieldError) error {
	if len(faults) == 0 {
		return nil
	}
	return faults[0]
}

// between checks a number, if it is set.
func (c *checker) between(path string, value *int, low, high int) {
	n := valueOr(value, low)
	c.require(n >= low && n <= high, path, "must be from %d to %d, not %d", low, high, n)
}

// text checks a string that must reach a process, and the store, unchanged.
func (c *checker) text(path, value string) {
	c.require(!strings.ContainsRune(value, 0), path, "holds a NUL character, which no process can be given")
	c.require(utf8.ValidString(value), path, "is not valid UTF-8")
}

// pattern checks a regular expression, and returns the number of its groups.
func (c *checker) pattern(path, text string) int {
	groups, err := c.patterns.Add(text)
	c.require(err == nil, path, "%v", err)
	return groups
}

// nameRule is a pattern with its description.
type nameRule struct {
	pattern func() *regexp.Regexp
	// longest is a number of bytes. Counting them in the pattern would make it slow to compile.
	longest int
	says    string
}

func (c *checker) name(path, value string, rule nameRule) {
	c.require(value != "", path, "is missing")
	c.require(len(value) <= rule.longest && rule.pattern().MatchString(value), path, "%q must be %s", value, rule.says)
}

var standing = nameRule{lazy.Regexp(`^(none|run\d+-gen\d+-\S+)$`), 100, "what a plan gave, such as none or run1-gen3-5d41402a"}

// maxSharedWith bounds the groups with which one object is shared.
const maxSharedWith = 32

var groupName = nameRule{lazy.Regexp(`^[^\pC\s](?:\PC*[^\pC\s])?$`), 256, "the name of a group: one line of at most 256 bytes, with no space at either end"}

// request checks the fields that are about one submission, and whom it is shared with.
func (c *checker) request(m *Metadata) {
	c.require(len(m.SharedWith) <= maxSharedWith, "metadata.sharedWith", "has %d groups; the limit is %d", len(m.SharedWith), maxSharedWith)
	for i, group := range m.SharedWith {
		c.name(item("metadata.sharedWith", i), group, groupName)
		c.text(item("metadata.sharedWith", i), group)
	}
	const longest = 255
	c.require(len(m.RequestKey) <= longest, "metadata.requestKey", "has %d bytes; the limit is %d", len(m.RequestKey), longest)
	if m.PlannedAgainst != "" {
		c.name("metadata.plannedAgainst", m.PlannedAgainst, standing)
	}
}

// objectName checks an object's name, or else the start of the names that will be generated for it.
func (c *checker) objectName(m *Metadata, rule nameRule) {
	if m.Name != "" || m.GenerateName == "" {
		c.name("metadata.name", m.Name, rule)
		return
	}
	name := m.SampleName()
	c.require(len(name) <= rule.longest && rule.pattern().MatchString(name), "metadata.generateName",
		"%q and the %d characters that are added to it must be %s", m.GenerateName, GeneratedSuffix, rule.says)
}

func item(path string, i int) string { return fmt.Sprintf("%s[%d]", path, i) }

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// findCycle returns a path that ends where it starts, or nil.
func findCycle(edges map[string][]string) []string {
	var trail []string
	cleared := map[string]bool{}
	var visit func(string) []string
	visit = func(node string) []string {
		if cleared[node] {
			return nil
		}
		if i := slices.Index(trail, node); i >= 0 {
			return append(trail[i:], node)
		}
		trail = append(trail, node)
		for _, next := range edges[node] {
			if cycle := visit(next); cycle != nil {
				return cycle
			}
		}
		trail, cleared[node] = trail[:len(trail)-1], true
		return nil
	}
	for _, node := range sortedKeys(edges) {
		if cycle := visit(node); cycle != nil {
			return cycle
		}
	}
	return nil
}
