package search

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
)

// settings hands an algorithm what it asks for, and keeps the first fault. What none asks for is refused.
type settings struct {
	spec.Algorithm
	known []string
	fault *spec.FieldError
}

func (s *settings) failf(path, format string, args ...any) {
	if s.fault == nil {
		s.fault = &spec.FieldError{Field: path, Message: fmt.Sprintf(format, args...)}
	}
}

func settingPath(i int) string { return fmt.Sprintf("spec.algorithm.algorithmSettings[%d]", i) }

// read passes a setting, if it is given, to accept. Case does not count, since Katib's algorithms differ in it.
func (s *settings) read(name, wanted string, accept func(string) bool) {
	s.known = append(s.known, name)
	found := false
	for i, setting := range s.AlgorithmSettings {
		switch {
		case !strings.EqualFold(setting.Name, name):
			continue
		case found:
			s.failf(settingPath(i)+".name", "%s is given twice", name)
		case !accept(strings.TrimSpace(setting.Value)):
			s.failf(settingPath(i)+".value", "%s must be %s, not %q", name, wanted, setting.Value)
		}
		found = true
	}
}

func (s *settings) seed(seed uint64) uint64 {
	s.read("random_state", "a whole number, 0 or more", func(text string) bool {
		var err error
		seed, err = strconv.ParseUint(text, 10, 64)
		return err == nil
	})
	return seed
}

func (s *settings) whole(name string, value, low, high int) int {
	s.read(name, fmt.Sprintf("a whole number from %d to %d", low, high), func(text string) bool {
		var err error
		value, err = strconv.Atoi(text)
		return err == nil && value >= low && value <= high
	})
	return value
}

// positive reads a number above 0 and below limit.
func (s *settings) positive(name string, value, limit float64) float64 {
	s.read(name, fmt.Sprint("a number above 0 and below ", limit), func(text string) bool {
		var err error
		value, err = strconv.ParseFloat(text, 64)
		return err == nil && value > 0 && value < limit
	})
	return value
}

// choice reads one of some words, of which the first is the default.
func (s *settings) choice(name string, words ...string) string {
	chosen := words[0]
	wanted := chosen
	if len(words) > 1 {
		wanted = "one of " + strings.Join(words, ", ")
	}
	s.read(name, wanted, func(text string) bool {
		chosen = text
		return slices.Contains(words, text)
	})
	return chosen
}

func (s *settings) finish() error {
	for i, setting := range s.AlgorithmSettings {
		if !slices.ContainsFunc(s.known, func(name string) bool { return strings.EqualFold(name, setting.Name) }) {
			s.failf(settingPath(i)+".name", "%q is not a setting of %s; it has %s", setting.Name, s.AlgorithmName, strings.Join(s.known, ", "))
		}
	}
	if s.fault != nil {
		return s.fault
	}
	return nil
}
