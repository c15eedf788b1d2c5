package manifest

import (
	"bytes"
	"errors"
	"path"
	"regexp"
	"slices"

	"github.com/substorm-dev/substorm/framework/manifest/internal/script"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// Commands and files reach a task byte for byte. This file warns of bytes that
// an editor or a web page put there, and that would fail the task only once it runs.

type slip struct {
	// pattern's first group is the character at fault.
	pattern *regexp.Regexp
	advice  string
}

var (
	longDash     = slip{regexp.MustCompile(`(?:^|\s)-?([–—−])-?[A-Za-z]\S*`), "has a long dash, which starts no option; write - or --"}
	slipsInShell = []slip{
		longDash,
		{regexp.MustCompile(`\S*?([“”„‘])\S*`), `has a curly quote, which quotes nothing in a shell; write " or '`},
		{regexp.MustCompile(`\S*?([\x{a0}\x{202f}\x{3000}])\S*`), "has a no-break or wide space, which separates nothing in a shell; write a plain one"},
		{regexp.MustCompile(`\S* (\\)[ \t]+\n`), "has a space after its backslash, so the line is not continued; remove the space"},
	}
)

// warnOfCommands looks at the commands of the task at a path of the Framework.
func warnOfCommands(d *Document, at string, task *spec.Task) {
	check := func(field string, c spec.Command) {
		if message := commandSlip(c); message != "" {
			located, _ := errors.AsType[*Error](d.Locate(&spec.FieldError{Field: field}))
			d.warnOnce(located.Field, "%s", message)
		}
	}
	check(at+".command", task.Command)
	check(at+".args", spec.Command{Args: task.Args})
	for i, p := range task.Processes {
		check(yamldoc.Index(at+".processes", i)+".command", p.Command)
		check(yamldoc.Index(at+".processes", i)+".args", spec.Command{Args: p.Args})
	}
	if task.HealthCheck != nil {
		check(at+".healthCheck.command", task.HealthCheck.Command)
	}
}

// commandSlip describes the first slip in a command, if it has any.
func commandSlip(c spec.Command) string {
	for i, arg := range c.Args {
		if at := longDash.pattern.FindStringSubmatchIndex(arg); at != nil && at[2] <= 1 {
			return yamldoc.Quote(arg) + " " + longDash.advice
		}
		if message := scriptSlip(arg); message != "" && script.IsScript(c.Args, i) {
			return message
		}
	}
	return scriptSlip(c.Shell)
}

// scriptSlip passes over what is within quotes, comments and here-documents.
func scriptSlip(text string) string {
	const mostLooked = 100
	var parsed *script.Script
	for _, s := range slipsInShell {
		for _, at := range s.pattern.FindAllStringSubmatchIndex(text, mostLooked) {
			if parsed == nil {
				parsed = script.Parse(text)
			}
			if parsed.Unquoted(at[2], at[3]) {
				return yamldoc.Quote(text[at[0]:at[1]]) + " " + s.advice
			}
		}
	}
	return ""
}

// warnOfScripts looks at the files that a shell, or the kernel by their #! line, would read. Others may have any line ends.
func warnOfScripts(d *Document, field string, files []spec.File) {
	for _, file := range files {
		first, _, _ := bytes.Cut(file.Content[:min(len(file.Content), 1024)], []byte("\n"))
		unmarked := bytes.TrimPrefix(first, []byte("\ufeff"))
		switch {
		case !slices.Contains([]string{".sh", ".bash"}, path.Ext(file.Path)) && (!file.Executable || !bytes.HasPrefix(unmarked, []byte("#!"))):
		case bytes.HasSuffix(first, []byte("\r")):
			d.warnOnce(field, "%s has Windows line ends, with which it will not run as a script; save it with LF", file.Path)
			return
		case len(unmarked) < len(first), bytes.HasPrefix(first, []byte{0xff, 0xfe}):
			d.warnOnce(field, "%s starts with a byte-order mark, with which it will not run as a script; save it as UTF-8 without one", file.Path)
			return
		}
	}
}
