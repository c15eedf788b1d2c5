package dashboard

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"path"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/internal/export"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/taskspec"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
	"github.com/substorm-dev/substorm/realis"
)

const (
	// tailLines is how far from the end of each stream a page opens.
	tailLines = 300
	// batchBytes is about the size of one reply with lines, and lineBytes the most that is shown of one.
	batchBytes, lineBytes = 128 << 10, 4 << 10
)

// selector reads which task and attempt the address names.
func (v *visit) selector() (s framework.TaskSelector, err error) {
	number := func(text string) *int {
		n, problem := strconv.Atoi(text)
		if problem != nil || n < 0 {
			err = fmt.Errorf("%w: an index or an attempt is a number from 0, not %.20q", framework.ErrInvalid, text)
		}
		return &n
	}
	if s.TaskRole = v.Query.Get("role"); s.TaskRole != "" {
		s.Index = number(v.Query.Get("index"))
	}
	if attempt := v.Query.Get("attempt"); attempt != "" {
		outer, inner, both := strings.Cut(attempt, ".")
		if !both {
			outer, inner = "0", attempt
		}
		s.FrameworkAttempt, s.Attempt = number(outer), number(inner)
	}
	return s, err
}

type taskPage struct {
	Framework *spec.Framework
	Name      string
	Attempts  []choice
	Processes []string
	// Query names the task, the attempt and the process, for the addresses that give their output.
	Query string
}

type choice struct{ Value, Label string }

func showTask(v *visit) error {
	task, err := v.selector()
	if err != nil || task.Index == nil {
		return cmp.Or(err, fmt.Errorf("%w: the address names no role and index", framework.ErrInvalid))
	}
	ranges := []service.TaskRange{oneTask(task.TaskRole, *task.Index)}
	object, err := service.GetSome(v.ctx, v.service, v.name(), func(*spec.Framework) []service.TaskRange { return ranges })
	if err != nil {
		return err
	}
	history, err := service.HistoryOfSome(v.ctx, v.service, object.Meta().Ref(), ranges)
	if err != nil {
		return err
	}
	f := object.(*spec.Framework) // No other kind has a history.
	page := taskPage{Framework: f, Name: textfmt.TaskName(task.TaskRole, *task.Index), Query: "?" + v.Query.Encode()}
	role, attempts := f.Spec.TaskRole(task.TaskRole), export.Attempts(f, history)
	if len(attempts) == 0 && (role == nil || *task.Index >= role.Tasks()) {
		return fmt.Errorf("the task %.80s was %w", page.Name, framework.ErrNotFound)
	}
	for _, t := range attempts[max(0, len(attempts)-listedAttempts):] {
		name := attemptName(t.FrameworkAttemptID, t.AttemptStatus.ID)
		ending := cmp.Or(string(explain.EndingOf(t.AttemptStatus.CompletionStatus)), "Under way")
		page.Attempts = append(page.Attempts, choice{name, name + ": " + strings.NewReplacer("CutOff", "Stopped", "CalledOff", "Stopped").Replace(ending)})
	}
	if role != nil {
		for _, p := range taskspec.Processes(&role.Task) {
			page.Processes = append(page.Processes, p.Name)
		}
	}
	return v.render(http.StatusOK, frame{Template: "task", Title: page.Name + " of " + f.Metadata.Name, Live: true, Data: page})
}

// showProcesses is a part of a page that is loaded apart, since it waits for the agents.
func showProcesses(v *visit) error {
	task, err := v.selector()
	if err != nil {
		return err
	}
	var part struct {
		Tasks   []framework.TaskProcesses
		Problem string
	}
	if part.Tasks, err = v.service.Processes(v.ctx, v.name(), task); errors.Is(err, framework.ErrForbidden) {
		return err
	} else if err != nil {
		part.Problem = sentence(err.Error())
	}
	part.Tasks = part.Tasks[:min(len(part.Tasks), listedTasks)]
	return v.render(http.StatusOK, frame{Template: "processes", Data: part})
}

// Process returns the address of a process's output, relative to that of the list of them.
func (v *visit) Process(task framework.TaskProcesses, process string) string {
	query := taskQuery(task.TaskRole, task.Index)
	query.Set("process", process)
	query.Set("attempt", v.Query.Get("attempt"))
	return "task?" + query.Encode()
}

// batch is the output that has come since a cursor.
type batch struct {
	Lines  []line `json:"lines"`
	Cursor string `json:"cursor"`
	// More is set if the batch is full. Problem says why some output cannot be read.
	More    bool   `json:"more"`
	Problem string `json:"problem"`
}

type line struct {
	// From names the attempt and the process.
	From    string `json:"from"`
	Text    string `json:"text"`
	Stderr  bool   `json:"stderr,omitempty"`
	Partial bool   `json:"partial,omitempty"`
}

func (v *visit) logQuery() (framework.LogQuery, error) {
	task, err := v.selector()
	return framework.LogQuery{TaskSelector: task, Process: v.Query.Get("process")}, err
}

// sendLines holds nothing open between two requests, so any replica can answer the next.
func sendLines(v *visit) error {
	q, err := v.logQuery()
	if err != nil {
		return err
	}
	q.Tail, q.MarkEnds, q.After = tailLines, true, v.Query.Get("after")
	b, size := batch{Lines: []line{}, Cursor: q.After}, 0
	for l, err := range v.service.Logs(v.ctx, v.name(), q) {
		if errors.Is(err, framework.ErrForbidden) {
			return err
		} else if err != nil {
			b.Problem = sentence(err.Error())
			continue
		}
		if b.Cursor = l.Cursor; l.End {
			continue
		}
		shown := line{
			From: fmt.Sprintf("Attempt %s, process %s", attemptName(l.FrameworkAttempt, l.Attempt), l.Process),
			Text: textfmt.Clean(l.Text[:min(len(l.Text), lineBytes)], "\t\r"), Stderr: l.Stream == realis.Stderr, Partial: l.Partial,
		}
		if len(l.Text) > lineBytes {
			shown.Text += "…"
		}
		b.Lines, size = append(b.Lines, shown), size+len(shown.From)+len(shown.Text)+40
		if b.More = size > batchBytes; b.More {
			break
		}
	}
	v.w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(v.w).Encode(b) // the reader has left
	return nil
}

func sendOutput(v *visit) error {
	q, err := v.logQuery()
	if err != nil {
		return err
	}
	q.NoCursors = true
	return v.download("output.txt", func(w io.Writer) error {
		out := bufio.NewWriterSize(w, 64<<10)
		for l, err := range v.service.Logs(v.ctx, v.name(), q) {
			if err != nil {
				return err
			}
			if !l.Partial {
				l.Text += "\n"
			}
			if _, err := out.WriteString(l.Text); err != nil {
				return err
			}
		}
		return out.Flush()
	})
}

func sendFile(v *visit) error {
	task, err := v.selector()
	if err != nil {
		return err
	}
	file := v.Query.Get("path")
	return v.download(path.Base(file), func(w io.Writer) error {
		_, err := v.service.Fetch(v.ctx, v.name(), task, file, w)
		return err
	})
}

// download sends what a task wrote in a way that no browser shows. After the first byte, an error breaks the connection.
func (v *visit) download(name string, write func(io.Writer) error) error {
	file := &attachment{w: v.w, name: name}
	err := write(file)
	if err == nil {
		file.begin()
	} else if file.begun {
		panic(http.ErrAbortHandler)
	}
	return err
}

type attachment struct {
	w     http.ResponseWriter
	name  string
	begun bool
}

func (a *attachment) begin() {
	if !a.begun {
		a.begun = true
		a.w.Header().Set("Content-Type", "application/octet-stream")
		a.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": a.name}))
		a.w.Header().Set("Content-Security-Policy", "default-src 'none'; sandbox allow-downloads")
	}
}

func (a *attachment) Write(p []byte) (int, error) {
	a.begin()
	return a.w.Write(p)
}
