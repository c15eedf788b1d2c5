package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

// jsonWriter escapes the characters that JSON allows in a string and a terminal would act on.
// Each Write must hold whole characters.
type jsonWriter struct{ io.Writer }

func (w jsonWriter) Write(data []byte) (int, error) {
	if !slices.ContainsFunc(data, func(b byte) bool { return b >= 0x7f }) {
		return w.Writer.Write(data)
	}
	needsEscape := func(r rune) bool { return r >= 0x7f && textfmt.Steers(r) }
	var safe []byte
	rest := data
	for i := bytes.IndexFunc(rest, needsEscape); i >= 0; i = bytes.IndexFunc(rest, needsEscape) {
		r, size := utf8.DecodeRune(rest[i:])
		safe, rest = fmt.Appendf(append(safe, rest[:i]...), `\u%04x`, r), rest[i+size:]
	}
	if safe != nil {
		rest = append(safe, rest...)
	}
	if _, err := w.Writer.Write(rest); err != nil {
		return 0, err
	}
	return len(data), nil
}

func newJSONEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(jsonWriter{w})
	encoder.SetEscapeHTML(false)
	return encoder
}

func printJSON[T any](w io.Writer, value T) error {
	encoder := newJSONEncoder(w)
	encoder.SetIndent("", jsonIndent)
	return encoder.Encode(value)
}

const jsonIndent = "  "

// printList prints one list, as printJSON would, but holds the text of only one element at a time.
func printList[A, B any](w io.Writer, first []A, second []B) error {
	if len(first)+len(second) == 0 {
		return printJSON(w, []A{})
	}
	out := bufio.NewWriterSize(w, maxBuffered) // Flush has the first error
	_, _ = out.WriteString("[\n" + jsonIndent)
	err := writeElements(out, first, 1)
	if len(first) > 0 && len(second) > 0 {
		_, _ = out.WriteString(",\n" + jsonIndent)
	}
	if err = cmp.Or(err, writeElements(out, second, 1)); err != nil {
		return err
	}
	_, _ = out.WriteString("\n]\n")
	return out.Flush()
}

// shownFramework has its metrics in its status.
type shownFramework struct {
	*framework.Framework
	Status shownStatus `json:"status"`
}

type shownStatus struct {
	framework.FrameworkStatus
	Metrics *framework.MetricsStatus `json:"metrics,omitempty"`
}

// printFramework prints as printJSON would, but holds the text of only one task at a time. metrics may be nil.
func printFramework(w io.Writer, f *framework.Framework, metrics *framework.MetricsStatus) error {
	const depth = 6 // status.attemptStatus.taskRoleStatuses[].taskStatuses[]
	// The stand-in's text has line breaks, so no string can hold the same.
	standIn := []framework.TaskStatus{{Index: -1}}
	var mark, text bytes.Buffer
	outline, roles := shownFramework{f, shownStatus{f.Status, metrics}}, f.Status.AttemptStatus.TaskRoleStatuses
	outline.Status.AttemptStatus.TaskRoleStatuses = slices.Clone(roles)
	for i := range roles {
		if len(roles[i].TaskStatuses) > 0 {
			outline.Status.AttemptStatus.TaskRoleStatuses[i].TaskStatuses = standIn
		}
	}
	if err := errors.Join(writeElements(&mark, standIn, depth), printJSON(&text, &outline)); err != nil {
		return err
	}
	out, rest := bufio.NewWriterSize(w, maxBuffered), text.Bytes()
	for _, role := range roles {
		if len(role.TaskStatuses) == 0 {
			continue
		}
		before, after, _ := bytes.Cut(rest, mark.Bytes())
		_, _ = out.Write(before) // Flush has the first error
		if err := writeElements(out, role.TaskStatuses, depth); err != nil {
			return err
		}
		rest = after
	}
	_, _ = out.Write(rest)
	return out.Flush()
}

// writeElements writes those of a list that is nested to some depth, from the first one's first character to the last one's last.
func writeElements[T any](w io.Writer, elements []T, depth int) error {
	var text bytes.Buffer
	margin, encoder := strings.Repeat(jsonIndent, depth), newJSONEncoder(&text)
	encoder.SetIndent(margin, jsonIndent)
	for i := range elements {
		if err := encoder.Encode(&elements[i]); err != nil {
			return err
		}
		if _, err := w.Write(bytes.TrimSuffix(text.Bytes(), []byte("\n"))); err != nil {
			return err
		}
		text.Reset()
		text.WriteString(",\n" + margin)
	}
	return nil
}
