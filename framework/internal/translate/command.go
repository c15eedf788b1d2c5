package translate

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
)

// These words run the script that follows them.
const (
	shellOnAgent = `"$BASH" -c --`
	shellInImage = `/bin/sh -c 'exec "$(command -v /bin/bash || command -v bash || echo /bin/sh)" -c -- "$0"'`
)

// command returns the arguments of _on_agent or _in_image.
func (w *wrapper) command() string {
	switch p := w.p; {
	case !p.hasImage():
		return w.words(p.Command, p.at+".command", shellOnAgent, w.expansion())
	case p.Command.IsZero():
		return "entry " + w.words(spec.Command{Args: p.Args}, p.at+".args", "", w.expansion())
	default:
		return "command " + w.words(p.Command, p.at+".command", shellInImage, w.expansion())
	}
}

// words returns a command, which is at that path in the spec, as bash words.
func (w *wrapper) words(c spec.Command, at, shell string, holder holders) string {
	if c.Shell != "" {
		return shell + " " + w.use(at, w.word(c.Shell, nil))
	}
	var all word
	var words []string
	for _, arg := range c.Args {
		one := w.word(arg, holder)
		words = append(words, one.bash)
		all.variables += one.variables
	}
	all.bash = strings.Join(words, " ")
	return w.use(at, all)
}

// expansion returns what fills in $(NAME) for the process, or nil if it asks for none.
func (w *wrapper) expansion() holders {
	if !w.p.ExpandVariables {
		return nil
	}
	return w.holder
}

var shellName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

func (w *wrapper) holder(name string) (string, bool) {
	_, secret := w.task.EnvFromFile[name]
	secret = secret || slices.ContainsFunc(w.p.EnvFrom, func(source spec.EnvSource) bool { return source.Name == name && name != "" })
	_, inTask := w.task.Env[name]
	switch {
	case secret, !inTask && w.barrierSets(name):
	case slices.ContainsFunc(w.variables, func(v variable) bool { return v.name == name }), w.p.Final && name == "SUBSTORM_EXIT_CODE":
		return name, false
	case shellName.MatchString(name) && slices.ContainsFunc(w.p.EnvFrom, func(source spec.EnvSource) bool { return source.Name == "" }):
		// Only the agent knows what a directory holds.
		secret = true
	default:
		return "", false
	}
	if w.holders[name] == "" {
		w.holders[name], w.lookups = lookupHolder(len(w.lookups)), append(w.lookups, name)
	}
	return w.holders[name], secret
}

func lookupHolder(i int) string { return "_value" + strconv.Itoa(i) }

// writeLoad defines _load, which works out the process's variables and directory for scripts/exec.sh.
// A later variable wins over an earlier one. It must come after every other use of w.expansion.
func (w *wrapper) writeLoad() error {
	p := w.p
	// These are encoded first, because that finds the names to look up.
	own, err := w.assignments(w.encodeVariables(p.Env, p.at+".env.", w.expansion()), nil)
	if err != nil {
		return err
	}
	dir := w.workingDir()
	fromTask, err := w.assignments(w.inherited, p.Env)
	if err != nil {
		return err
	}

	w.line("_load() {")
	// Python would hold back what it prints to a pipe, so metrics would come late and a kill would lose the end of a log.
	w.line("_env=(PYTHONUNBUFFERED=1) _secret=() _mounts=() _dir=")
	if p.hasImage() {
		w.line(`for _one in HOME USER LOGNAME ${!FC_@} ${!PORT_@} ${!SUBSTORM_@}; do _env+=("$_one=${!_one}"); done`)
	}
	if w.getsLists() {
		w.line(`while IFS='' LC_ALL=C read -r -d '' _entry && [ "$_entry" ]; do _env+=("$_entry"); done <"$_state/barrier"`)
	}
	w.WriteString(fromTask)
	if err := w.writeSecrets(); err != nil {
		return err
	}
	if len(w.lookups) > 0 {
		w.include("lookup.sh")
	}
	for i, name := range w.lookups {
		w.line("_lookup ", name, "; ", lookupHolder(i), "=$_value")
	}
	w.WriteString(own + dir)
	if fromTask != "" || own != "" || w.getsLists() {
		w.include("conceal.sh")
		w.line("_conceal")
	}
	w.line("}")
	return nil
}

// shellOwned matches the names that bash cannot export with a value of our choice.
var shellOwned = regexp.MustCompile(`[.-]|^(_|BASH.*|COMP_.*|DIRSTACK|EPOCH(REALTIME|SECONDS)|E?UID|FUNCNAME|GROUPS|` +
	`HISTCMD|LINENO|OPTIND|PIPESTATUS|PPID|S?RANDOM|SECONDS|SHELLOPTS|SHLVL)$`)

func checkSecretName(field, name string) error {
	if shellOwned.MatchString(name) {
		return fieldError(field, "cannot hold a secret from envFromFile, because bash cannot export a variable of this name")
	}
	return nil
}

// assignment is a variable as the word NAME=VALUE, with its field in the spec.
type assignment struct {
	name, field string
	word
}

// encodeVariables encodes variables whose fields in the spec start with at.
func (t *translation) encodeVariables(env map[string]string, at string, holder holders) []assignment {
	var all []assignment
	for _, name := range slices.Sorted(maps.Keys(env)) {
		value := t.word(env[name], holder)
		value.bash = name + "=" + value.bash
		all = append(all, assignment{name, at + name, value})
	}
	return all
}

// assignments returns bash that adds the variables, but for those that are replaced.
func (w *wrapper) assignments(all []assignment, replaced map[string]string) (string, error) {
	var public, hidden strings.Builder
	for _, a := range all {
		if _, ok := replaced[a.name]; ok {
			continue
		}
		bash := w.use(a.field, a.word)
		if !a.secret {
			public.WriteByte(' ')
			public.WriteString(bash)
			continue
		}
		if err := checkSecretName(a.field, a.name); err != nil {
			return "", err
		}
		hidden.WriteString("_hide " + bash + "\n")
	}
	if public.Len() == 0 {
		return hidden.String(), nil
	}
	// Bash 3.2 would double some control characters if the words stood in the parentheses.
	return "for _one in" + public.String() + `; do _env+=("$_one"); done` + "\n" + hidden.String(), nil
}

// writeSecrets reads the task's envFromFile, and then the process's envFrom.
func (w *wrapper) writeSecrets() error {
	if len(w.task.EnvFromFile)+len(w.p.EnvFrom) > 0 {
		w.include("secret.sh")
	}
	for _, name := range slices.Sorted(maps.Keys(w.task.EnvFromFile)) {
		field := w.at + ".envFromFile." + name
		if err := checkSecretName(field, name); err != nil {
			return err
		}
		w.line("_read ", name, " ", w.use(field, w.word(w.task.EnvFromFile[name], nil)))
	}
	if len(w.p.EnvFrom) > 0 {
		w.line("_owned='", shellOwned.String(), "'")
		w.include("sources.sh")
	}
	for i, source := range w.p.EnvFrom {
		field := item(w.p.at+".envFrom", i)
		if err := checkSecretName(field, source.Name); err != nil {
			return err
		}
		w.line("_source ", w.use(field, w.word(source.Path, nil)), " ", quote(source.Name), " ", quote(source.Prefix), " ", flag(source.Optional))
	}
	return nil
}

// workingDir returns bash that sets _dir, which it makes if that is in the sandbox. Where it
// stays empty, a process starts in the sandbox and a container in its image's directory.
func (w *wrapper) workingDir() string {
	p := w.p
	dir, holder, at := p.WorkingDir, w.expansion(), p.at
	if dir == "" {
		dir, holder, at = w.task.WorkingDir, nil, w.at
	}
	switch {
	case dir != "":
		return "_dir=" + w.use(at+".workingDir", w.word(dir, holder)) + "\n" + `[[ $_dir == /* ]] || { _dir=$PWD/$_dir; mkdir -p "$_dir"; }` + "\n"
	case p.hasImage() && !p.InImageDir && !p.Command.IsZero():
		return "_dir=$PWD\n"
	}
	return ""
}

func item(path string, i int) string { return fmt.Sprintf("%s[%d]", path, i) }
