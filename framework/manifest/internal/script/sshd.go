package script

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/substorm-dev/substorm/internal/lazy"
)

var (
	// sshdPath matches the files that only sshd uses.
	sshdPath = lazy.Regexp(`^/etc/ssh(?:/|$)|^/(?:var/)?(?:run|log|empty)/sshd|^/etc/pam\.d/sshd$|sshd_config$|/authorized_keys$`)
	// startsService matches the commands that start sshd in the background.
	startsService = lazy.Regexp(`^(?:(?:\S*/)?service |/etc/init\.d/)sshd? (?:re)?start$|^(?:\S*/)?systemctl (?:re)?start sshd?(?:\.service)?$`)
	// sshd stays in the foreground with -D or -d, and only checks its settings with -t.
	inForeground = lazy.Regexp(`^-[46eq]*[Dd]`)
	onlyChecks   = lazy.Regexp(`^-[46eq]*[tT]`)
)

// replacement is new text for a part of a script.
type replacement struct {
	syntax.Node
	text string
}

// ReplaceSSHD returns a script that runs the command server wherever it started sshd, and that leaves sshd's
// own files alone, which a task may not write. It reports whether it has found a start of sshd.
func ReplaceSSHD(text, server string) (replaced string, found bool) {
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		return text, false
	}
	source := func(w *syntax.Word) string { return strings.Trim(text[w.Pos().Offset():w.End().Offset()], `"'`) }
	var all []replacement
	syntax.Walk(file, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.Redirect:
			if (n.Op == syntax.RdrOut || n.Op == syntax.AppOut) && sshdPath().MatchString(source(n.Word)) {
				all = append(all, replacement{n.Word, "/dev/null"})
			}
		case *syntax.CallExpr:
			var words []string
			for _, w := range n.Args {
				words = append(words, source(w))
			}
			if instead := insteadOf(words, server); instead != "" {
				all, found = append(all, replacement{n, instead}), found || strings.Contains(instead, server)
			}
		}
		return true
	})
	slices.SortStableFunc(all, func(a, b replacement) int { return int(a.Pos().Offset()) - int(b.Pos().Offset()) })
	var out strings.Builder
	var end uint
	for _, r := range all {
		if r.Pos().Offset() >= end {
			out.WriteString(text[end:r.Pos().Offset()] + r.text)
			end = r.End().Offset()
		}
	}
	return out.String() + text[end:], found
}

// insteadOf returns what takes the place of a simple command, or "" to keep it.
func insteadOf(words []string, server string) string {
	var exec string
	for len(words) > 0 && slices.Contains([]string{"exec", "sudo", "nohup"}, words[0]) {
		if words[0] == "exec" {
			exec = "exec "
		}
		words = words[1:]
	}
	if len(words) == 0 {
		return ""
	}
	program, args := path.Base(words[0]), words[1:]
	switch {
	case program == "sshd" && slices.ContainsFunc(args, onlyChecks().MatchString):
		return "true"
	case program == "sshd" && slices.ContainsFunc(args, inForeground().MatchString):
		return exec + server
	case program == "sshd", startsService().MatchString(strings.Join(words, " ")):
		return "{ " + server + " & }"
	case !preparesSSHD(program, args):
		return ""
	case program == "tee":
		return "cat" // its input must still be read
	}
	return "true"
}

// preparesSSHD reports whether a command acts on sshd's files alone.
func preparesSSHD(program string, args []string) bool {
	switch program {
	case "ssh-keygen":
		return slices.Contains(args, "-A") || slices.ContainsFunc(args, sshdPath().MatchString)
	case "sed", "grep", "cp", "ln":
		return len(args) > 0 && sshdPath().MatchString(args[len(args)-1])
	case "mkdir", "chmod", "chown", "touch", "rm", "tee":
		isOtherPath := func(arg string) bool { return strings.Contains(arg, "/") && !sshdPath().MatchString(arg) }
		return slices.ContainsFunc(args, sshdPath().MatchString) && !slices.ContainsFunc(args, isOtherPath)
	}
	return false
}
