package translate

import (
	"errors"
	"fmt"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
)

// script is a command line for Thermos in the making.
type script struct {
	strings.Builder
	// growth is what variables may add to the user's words on the agent.
	growth int
	// largest is the field that takes the most room, and is blamed if there is too little.
	largest     string
	largestSize int
	// used is the room that all the spec's fields take.
	used int
}

const (
	// Linux starts no program with a longer argument, and the command line is one.
	maxArgument = 128<<10 - 1
	// maxValue is the room left for the value of one of Substorm's variables or
	// Thermos's references.
	maxValue = 256
	// usualScript is room enough for the wrapper of a plain process.
	usualScript = 8 << 10
)

func (s *script) line(parts ...string) {
	for _, part := range parts {
		s.WriteString(part)
	}
	s.WriteByte('\n')
}

// include adds fragments from the directory scripts.
func (s *script) include(names ...string) {
	for _, name := range names {
		text, ok := scripts()[name]
		if !ok {
			panic("no script " + name)
		}
		s.line(text)
	}
}

func (s *script) linef(format string, args ...any) { s.line(fmt.Sprintf(format, args...)) }

// use returns a word's bash, and notes the room that it takes for a field of the spec.
func (s *script) use(field string, w word) string {
	growth := w.variables * maxValue
	s.growth += growth
	s.used += len(w.bash)
	if size := len(w.bash) + growth; size > s.largestSize {
		s.largest, s.largestSize = field, size
	}
	return w.bash
}

// finish returns the text, or a *spec.FieldError if the agent could not start it.
func (s *script) finish() (string, error) {
	text := strings.TrimSuffix(s.String(), "\n")
	if strings.Contains(text, "\x00") { // A valid spec has none, so it comes from the Site.
		return "", errors.New("the controller's shared directory or address holds a NUL character, which no process can be given")
	}
	excess := len(text) + s.growth + strings.Count(text, "{{mesos.")*maxValue + maxValue - maxArgument
	if excess > s.largestSize {
		return "", fieldError(s.largest, "is one of too many: encoded, a process's command, variables and downloads take %d kB together, "+
			"and the limit is %d kB; put some of them in files", (maxArgument+excess)/1000, maxArgument/1000)
	}
	if excess > 0 {
		return "", fieldError(s.largest, "is too long: encoded, it takes %d bytes, and a process's command and variables "+
			"must fit in about %d kB together; put long text in files", s.largestSize, (maxArgument-len(text)+s.used)/1000)
	}
	return text, nil
}

func fieldError(path, format string, args ...any) error {
	return &spec.FieldError{Field: path, Message: fmt.Sprintf(format, args...)}
}
