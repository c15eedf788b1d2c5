package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

func printJSON[T any](w io.Writer, value T) error { return textfmt.WriteJSON(w, value) }

// printList prints as printJSON would, but holds the text of only one element at a time.
func printList[T any](w io.Writer, elements []T) error {
	s := newJSONStream(w)
	s.list(len(elements), func(i int) { s.value(elements[i]) })
	return s.end()
}

// shownStatus is the status of a Framework as it is printed. The additions are inside it so that the output is still a spec.
type shownStatus struct {
	framework.FrameworkStatus
	Metrics     *framework.MetricsStatus  `json:"metrics,omitempty"`
	Processes   []framework.TaskProcesses `json:"processes,omitempty"`
	Explanation explain.Explanation       `json:"explanation"`
}

// printExplained prints an object of any kind, with its explanation as the last member of its status.
func printExplained(w io.Writer, o spec.Object, in explain.Input) error {
	s := newJSONStream(w)
	var own struct{ Status json.RawMessage }
	if err := json.Unmarshal(s.encode(o), &own); err != nil {
		return cmp.Or(s.err, err)
	}
	status := fmt.Appendf(nil, `%s,"explanation":%s}`, bytes.TrimSuffix(own.Status, []byte("}")), s.encode(explain.Of(o, in)))
	s.object(o, "status", func() { s.value(json.RawMessage(status)) })
	return s.end()
}

// printFramework prints as printJSON would, but holds the text of only one task at a time. metrics may be nil.
func printFramework(w io.Writer, f *framework.Framework, metrics *framework.MetricsStatus, processes ...framework.TaskProcesses) error {
	summary, roles := summaryOf(f), f.Status.AttemptStatus.TaskRoleStatuses
	status := shownStatus{summary.Status, metrics, processes, explain.Of(f, explain.Input{Now: time.Now(), Metrics: metrics})}
	s := newJSONStream(w)
	writeRole := func(i int) {
		role, tasks := roles[i], roles[i].TaskStatuses
		role.TaskStatuses = tasks[:min(1, len(tasks))] // enough for the member to be there
		s.object(role, "taskStatuses", func() { s.list(len(tasks), func(i int) { s.value(&tasks[i]) }) })
	}
	s.object(summary, "status", func() {
		s.object(status, "attemptStatus", func() {
			s.object(status.AttemptStatus, "taskRoleStatuses", func() { s.list(len(roles), writeRole) })
		})
	})
	return s.end()
}

// jsonStream writes one indented JSON value, a piece at a time. end returns its first error.
type jsonStream struct {
	out     *bufio.Writer
	margin  string
	encoder *json.Encoder
	encoded bytes.Buffer
	err     error
}

func newJSONStream(w io.Writer) *jsonStream {
	s := &jsonStream{out: bufio.NewWriterSize(w, maxBuffered)}
	s.encoder = textfmt.NewJSONEncoder(&s.encoded)
	return s
}

// encode returns text that is good until the next call.
func (s *jsonStream) encode(value any) []byte {
	s.encoded.Reset()
	s.encoder.SetIndent(s.margin, textfmt.JSONIndent)
	s.err = cmp.Or(s.err, s.encoder.Encode(value))
	return bytes.TrimSpace(s.encoded.Bytes())
}

func (s *jsonStream) value(value any) { _, _ = s.out.Write(s.encode(value)) }

func (s *jsonStream) list(n int, element func(i int)) { s.enclose("[", "]", n, element) }

// object writes the members of a struct, and leaves the value of one of them to write.
func (s *jsonStream) object(value any, name string, write func()) {
	var names []json.Token
	var members []json.RawMessage
	decoder := json.NewDecoder(bytes.NewReader(s.encode(value)))
	_, err := decoder.Token() // the brace
	for err == nil && decoder.More() {
		var member json.RawMessage
		key, _ := decoder.Token() // Decode has the same error
		err = decoder.Decode(&member)
		names, members = append(names, key), append(members, member)
	}
	s.err = cmp.Or(s.err, err)
	s.enclose("{", "}", len(names), func(i int) {
		fmt.Fprintf(s.out, "%q: ", names[i])
		if names[i] == name {
			write()
		} else {
			s.value(members[i])
		}
	})
}

// enclose writes n items between brackets, each on a line of its own.
func (s *jsonStream) enclose(opening, closing string, n int, item func(i int)) {
	outer, separator := s.margin, ""
	s.margin += textfmt.JSONIndent
	fmt.Fprint(s.out, opening)
	for i := range n {
		fmt.Fprint(s.out, separator, "\n", s.margin)
		item(i)
		separator = ","
	}
	s.margin = outer
	if n > 0 {
		fmt.Fprint(s.out, "\n", s.margin)
	}
	fmt.Fprint(s.out, closing)
}

func (s *jsonStream) end() error {
	fmt.Fprintln(s.out)
	return cmp.Or(s.err, s.out.Flush())
}
