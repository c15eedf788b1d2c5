package pod

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/substorm-dev/substorm/internal/lazy"
)

// A process outside a container can have no mounts. This file gives it its emptyDirs all the same.

// moveMounts puts the sandbox's directories in place of a container's mount paths.
func (c *converter) moveMounts(m *member) {
	for i := range m.mounts {
		mt := &m.mounts[i]
		mt.target = reference("SUBSTORM_SANDBOX") + text(path.Join("/", sandboxDir(mt.Name), string(mt.sub)))
		c.directories = append(c.directories, mt.target)
		if mt.sub.hasReferences() {
			c.directorySources = append(c.directorySources, m.sources...)
		}
	}
	// The innermost of nested mounts is tried first.
	slices.SortStableFunc(m.mounts, func(a, b mount) int { return len(b.MountPath) - len(a.MountPath) })

	for i, arg := range m.args {
		m.args[i] = c.rewriteArgument(m, arg)
	}
	for _, name := range sortedKeys(m.env) {
		m.env[name] = c.rewrite(m, name+"=", m.env[name])
	}
	if dir := c.rewrite(m, "", m.workingDir); dir != m.workingDir {
		m.workingDir, c.directories = dir, append(c.directories, dir)
	}
	for _, mt := range m.mounts {
		if !mt.implied {
			c.warnf(mt.path, "%s", mt.describe())
		}
	}
}

func (mt *mount) describe() string {
	message := fmt.Sprintf("%s is not mounted; the volume is %s, ", mt.MountPath, mt.target.escaped())
	if mt.used {
		message += "which replaces that path in the container's command, args, env and workingDir, but not inside programs or files"
	} else {
		message += "and since the container's command, args, env and workingDir never name that path, its program will not find the volume"
	}
	if mt.ReadOnly {
		message += "; it is writable"
	}
	return message
}

func (c *converter) rewriteArgument(m *member, arg text) text {
	moved := c.rewrite(m, "", arg)
	c.inScript = c.inScript || moved != arg && strings.ContainsAny(string(arg), " \t\n<>;|&")
	return moved
}

const (
	letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	// lookBack is how much of the text before a path decides whether it starts there.
	lookBack = 100
)

func inWord(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

// inName reports whether r would make a file's name longer.
func inName(r rune) bool { return inWord(r) || strings.ContainsRune(".-"+mark, r) }

// startsPath reports whether a slash after this text starts a path, rather than continuing one.
func startsPath(before string) bool {
	last, size := utf8.DecodeLastRuneInString(before)
	rest := before[:len(before)-size]
	follows := func(text, opener string) bool { return strings.HasSuffix(strings.TrimRightFunc(text, inWord), opener) }
	switch {
	case last == '"' || last == '\'': // "/data", but not "$HOME"/data
		return !follows(rest, "$") && !strings.HasSuffix(rest, ")") && !strings.HasSuffix(rest, "}") && !remoteBeforeQuote(rest)
	case last == ':':
		return continuesList(rest)
	case last == '-': // ${DIR:-/data}
		return follows(strings.TrimSuffix(rest, ":"), "${")
	case strings.ContainsRune(letters, last): // -I/data
		return rest == "-" || strings.HasSuffix(rest, " -")
	}
	return strings.HasSuffix(before, "file://") || !inName(last) && !strings.ContainsRune("/~*?)}]", last)
}

var (
	// lastItem matches what follows the last separator, without the quotes around it.
	lastItem = lazy.Regexp(`([^\s=,;:"']*)["']?$`)
	// localItem matches an item that can be no host or scheme: nothing, a path, or a variable that is named as one.
	localItem = lazy.Regexp(`^(?:\.{0,2}|~|file|.*/.*|(?:\$[{(]?|\x00)\w*(?:PATH|DIRS?|HOME|PWD|ROOT|SANDBOX)[})\x00]?)$`)
	// pathList matches the start of an assignment to a variable such as PYTHONPATH.
	pathList = lazy.Regexp(`PATH=\S*$`)
)

// continuesList reports whether a colon after this text separates local paths, as in
// /bin:/data, and does not end a host or a scheme, as in backup:/data and hdfs:/data.
func continuesList(before string) bool {
	return pathList().MatchString(before) || !strings.HasSuffix(before, ":") && localItem().MatchString(lastItem().FindStringSubmatch(before)[1])
}

// remoteBeforeQuote reports whether a quote after this text is that of backup:"/data". In JSON, a colon follows a quote.
func remoteBeforeQuote(before string) bool {
	host, found := strings.CutSuffix(before, ":")
	return found && !strings.HasSuffix(host, `"`) && !strings.HasSuffix(host, "'") && !continuesList(host)
}

// rewrite replaces each of the container's mount paths where it is a whole local path or
// the start of one. context is text that is taken to come before t.
func (c *converter) rewrite(m *member, context string, t text) text {
	s := context + string(t)
	var out strings.Builder
	for i := len(context); i < len(s) && out.Len() <= maxText; {
		found := -1
		if s[i] == '/' {
			found = slices.IndexFunc(m.mounts, func(mt mount) bool {
				rest, ok := strings.CutPrefix(s[i:], mt.MountPath)
				next, _ := utf8.DecodeRuneInString(rest)
				return ok && !inName(next)
			})
		}
		if found < 0 || !startsPath(s[max(0, i-lookBack):i]) {
			out.WriteByte(s[i])
			i++
			continue
		}
		mt := &m.mounts[found]
		out.WriteString(string(mt.target))
		mt.used, i = true, i+len(mt.MountPath)
	}
	if out.String() == string(t) {
		return t
	}
	return c.bounded(m.path, text(out.String()))
}
