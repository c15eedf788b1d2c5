package manifest

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/manifest/internal/script"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/lazy"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

const (
	placeholderStart = "${trialParameters."
	maxPlaceholders  = 2000
)

var (
	placeholder = lazy.Regexp(`\$\{trialParameters\.([^{}]*)\}`)
	// strayPlaceholder matches what is left of a misspelt placeholder, and a reference that is not used as one.
	strayPlaceholder = lazy.Regexp(`(?i)\$[{(]\s*trial_?(?:Parameters?|Spec)\.[^\s})]*[})]?`)
	// fixedField matches the paths that are settled at submission.
	fixedField = lazy.Regexp(`^(?:apiVersion|kind)$|\.files\[\d+\]`)
	// wordField matches the paths whose text goes to a process, perhaps by way of a shell or of $(VAR).
	wordField = lazy.Regexp(`\.(?:(?:command|args)(?:\[\d+\])?|env\[\d+\]\.value|workingDir)$|(?:\.task|\.processes\[\d+\])\.env\.`)
	// plainValue matches the values that mean only themselves, wherever they stand.
	plainValue = lazy.Regexp(`^[\pL\pN_.+/:@=-]+$`)
	// plainDirectory is the start of a value that may be the path of a volume.
	plainDirectory = lazy.Regexp(`^/[\w./-]*/`)
)

// checkPlaceholders compares the placeholders in an Experiment's template with those that it declares.
func checkPlaceholders(d *Document, template *yamldoc.Node) (err error) {
	declared, used := d.Experiment.Spec.TrialTemplate.TrialParameters, map[string]bool{}
	count := 0
	fail := func(path, format string, args ...any) {
		if err == nil {
			err = d.errorf(underTrialSpec(path), format, args...)
		}
	}
	template.Edit(func(path string, n *yamldoc.Node) *yamldoc.Node {
		for _, entry := range n.Entries {
			if strings.Contains(entry.Key, placeholderStart) {
				fail(yamldoc.Field(path, entry.Key), "a placeholder can stand only in a value, not in a key")
			}
		}
		count += strings.Count(n.Text, placeholderStart)
		if count > maxPlaceholders {
			fail(path, "brings the template past the limit of %d placeholders", maxPlaceholders)
		}
		if err != nil {
			return n
		}
		for _, match := range placeholder().FindAllStringSubmatch(n.Text, -1) {
			used[match[1]] = true
			if !slices.ContainsFunc(declared, func(p spec.TrialParameter) bool { return p.Name == match[1] }) {
				fail(path, "%s", undeclared(match[1], declared))
			}
		}
		if stray := strayPlaceholder().FindString(placeholder().ReplaceAllString(n.Text, " ")); stray != "" {
			fail(path, "%s is not a placeholder; write ${trialParameters.NAME}, and for ${trialSpec.X} make that its reference", yamldoc.Quote(stray))
		}
		return n
	})
	i := slices.IndexFunc(declared, func(p spec.TrialParameter) bool { return !used[p.Name] })
	if err != nil || i < 0 {
		return err
	}
	list := templatePath + ".trialParameters"
	if d.root.Get(list).Empty() {
		list = "spec.parameters"
	}
	return d.errorf(yamldoc.Index(list, i)+".name", "%s%s} is nowhere in the trialSpec", placeholderStart, declared[i].Name)
}

func undeclared(name string, declared []spec.TrialParameter) string {
	var names []string
	for _, p := range declared {
		names = append(names, p.Name)
	}
	return fmt.Sprintf("there is no trial parameter %s; those are %s", yamldoc.Quote(name), strings.Join(names, ", "))
}

// substitution puts a trial's values into its template, so that each stays text.
//
// A value that is not plain goes into a process's words as a token. Only when the template has
// become a Framework is it known what will read each word, and so how the value must be written.
type substitution struct {
	declared []spec.TrialParameter
	values   map[string]string // by placeholder
	prefix   string            // of the tokens
	tokens   *regexp.Regexp
	// held has the text that each token stands for, and where has its path in the template.
	held, where map[string]string
	// size adds up the values that have been put in.
	size int
}

func newSubstitution(outer *Document, template *yamldoc.Node, e *spec.Experiment, t *spec.Trial) (*substitution, error) {
	s := &substitution{declared: e.Spec.TrialTemplate.TrialParameters, values: map[string]string{}, held: map[string]string{}, where: map[string]string{}}
	known := map[string]string{
		"${trialSpec.Name}": t.Name, "${trialSpec.Namespace}": e.Metadata.Namespace,
		"${trialSpec.Kind}": textAt(template, "kind"), "${trialSpec.APIVersion}": textAt(template, "apiVersion"),
	}
	for _, field := range []string{"Labels", "Annotations"} {
		if written := template.Get("metadata." + strings.ToLower(field)); written != nil {
			for _, entry := range written.Entries {
				known["${trialSpec."+field+"["+entry.Key+"]}"] = entry.Value.Text
			}
		}
	}
	for _, a := range t.ParameterAssignments {
		known[a.Name] = a.Value
	}
	for i, p := range s.declared {
		value, ok := known[p.Reference]
		if !ok {
			return nil, outer.errorf(yamldoc.Index(templatePath+".trialParameters", i)+".reference", "the trial has no %s", p.Reference)
		}
		s.values[p.Name] = value
	}
	// The tokens must not occur in the user's text. They are made from its checksum, which that text cannot contain.
	sum := sha256.Sum256(fmt.Append(template.JSON(), s.values, e.Spec.TrialTemplate.Defaults.Env))
	s.prefix = fmt.Sprintf("%%%x", sum[:8])
	s.tokens = regexp.MustCompile(s.prefix + `x\d+%`)
	return s, nil
}

// intoTemplate replaces the placeholders of d, in one pass, so that no value is taken for one.
func (s *substitution) intoTemplate(d *Document) (err error) {
	d.root = d.root.Edit(func(path string, n *yamldoc.Node) *yamldoc.Node {
		if !strings.Contains(n.Text, placeholderStart) {
			return n
		}
		return scalar(n.Line, placeholder().ReplaceAllStringFunc(n.Text, func(match string) string {
			text, problem := s.standIn(path, match[len(placeholderStart):len(match)-1])
			if problem != "" && err == nil {
				err = d.errorf(path, "%s", problem)
			}
			return text
		}))
	})
	return err
}

// standIn returns what takes the place of a placeholder at a path, or why nothing can.
func (s *substitution) standIn(path, name string) (text, problem string) {
	value, ok := s.values[name]
	s.size += len(value)
	switch {
	case s.size > yamldoc.MaxBytes:
		return "", fmt.Sprintf("brings the values that are put into a trial past the limit of %d MiB", yamldoc.MaxBytes>>20)
	case !ok:
		return "", undeclared(name, s.declared)
	case fixedField().MatchString(path):
		return "", "cannot hold a placeholder, since it is settled at submission; to choose among files, list their directory"
	case strings.Contains(value, "{{FC_") || strings.Contains(value, "{{") && strings.Contains(path, ".roster."):
		return "", fmt.Sprintf("the value %s would not arrive as it is written, since its {{ starts a placeholder here", yamldoc.Quote(value))
	case plainValue().MatchString(value) || !wordField().MatchString(path):
		return value, ""
	}
	directory, token := plainDirectory().FindString(value), fmt.Sprint(s.prefix, "x", len(s.held), "%")
	s.held[token], s.where[token] = value[len(directory):], path
	return directory + token, ""
}

// replace puts in place of each token its value, as write gives it.
func (s *substitution) replace(text string, write func(string) string) string {
	return s.tokens.ReplaceAllStringFunc(text, func(token string) string { return write(s.held[token]) })
}

func asIs(text string) string { return text }

// reveal returns a message with the values in place of their tokens.
func (s *substitution) reveal(message string) string { return s.replace(message, asIs) }

// intoFramework puts the values in place of their tokens.
func (s *substitution) intoFramework(d *Document) error {
	if len(s.held) == 0 {
		return nil
	}
	plain, escaped := words{s, d, asIs}, words{s, d, func(text string) string { return strings.ReplaceAll(text, "$", "$$") }}
	for i := range d.Framework.Spec.TaskRoles {
		task := &d.Framework.Spec.TaskRoles[i].Task
		err := cmp.Or(plain.fill(&task.Command, task.Env, &task.WorkingDir), plain.fillArgs(task.Args), plain.fillCheck(task.HealthCheck))
		for j := 0; j < len(task.Processes) && err == nil; j++ {
			p, w := &task.Processes[j], plain
			if p.ExpandVariables {
				w = escaped
			}
			err = cmp.Or(w.fill(&p.Command, p.Env, &p.WorkingDir), w.fillArgs(p.Args), plain.fillCheck(p.StartupCheck))
			for k := range p.Volumes {
				p.Volumes[k].SubPath = s.replace(p.Volumes[k].SubPath, w.escape)
			}
		}
		if err != nil {
			return err
		}
	}
	left, err := json.Marshal(d.Framework)
	if token := string(s.tokens.Find(left)); token != "" {
		return d.errorf(s.where[token], "cannot take the value %s, which has characters other than letters, digits and _.+/:@=-", yamldoc.Quote(s.held[token]))
	}
	return err
}

// words fills in the words of one process.
type words struct {
	*substitution
	d *Document
	// escape protects text from the expansion of $(VAR), if the process has that.
	escape func(string) string
}

func (w words) fill(c *spec.Command, env map[string]string, workingDir *string) (err error) {
	if c.Shell, err = w.inScript(c.Shell, asIs); err != nil {
		return err
	}
	for i, arg := range c.Args {
		if !strings.Contains(arg, w.prefix) || !script.IsScript(c.Args, i) {
			c.Args[i] = w.replace(arg, w.escape)
		} else if c.Args[i], err = w.inScript(arg, w.escape); err != nil {
			return err
		}
	}
	for name, value := range env {
		env[name] = w.replace(value, w.escape)
	}
	*workingDir = w.replace(*workingDir, w.escape)
	return nil
}

func (w words) fillCheck(check *spec.HealthCheck) error {
	if check == nil {
		return nil
	}
	return w.fill(&check.Command, nil, new(""))
}

// fillArgs fills in the arguments of an entry point. That may be a shell, for which the one after -c is a script.
func (w words) fillArgs(args []string) error {
	asShell := append([]string{"sh"}, args...)
	for i, arg := range args {
		if token := w.tokens.FindString(arg); token != "" && script.IsScript(asShell, i+1) && !script.IsScript(args, i) {
			return w.d.errorf(w.where[token], "the value %s cannot be kept as text, since the image's entry point may be a shell that runs this argument; "+
				"write the container's command", yamldoc.Quote(w.held[token]))
		}
	}
	return w.fill(&spec.Command{Args: args}, nil, new(""))
}

// inScript quotes each value for the place in the script where its token stands.
func (w words) inScript(text string, escape func(string) string) (string, error) {
	if !strings.Contains(text, w.prefix) {
		return text, nil
	}
	places := script.Parse(text)
	var out strings.Builder
	end := 0
	for _, at := range w.tokens.FindAllStringIndex(text, -1) {
		token := text[at[0]:at[1]]
		value, path := w.held[token], w.where[token]
		quoted, err := places.Quote(at[0], at[1], value)
		if err != nil {
			return "", w.d.errorf(path, "the value %s cannot be kept as text in this script: %v; put the placeholder in env, and name that variable here", yamldoc.Quote(value), err)
		}
		if places.Unquoted(at[0], at[1]) {
			w.d.warnOnce(path, "the value %s is quoted for the shell, so it is one word and none of it is code", yamldoc.Quote(value))
		}
		out.WriteString(text[end:at[0]] + escape(quoted))
		end = at[1]
	}
	return out.String() + text[end:], nil
}
