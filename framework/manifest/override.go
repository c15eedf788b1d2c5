package manifest

import (
	"bytes"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/taskspec"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// overrideEnv gives a task the variables of Options.OverrideEnv, in place of all that it and its processes say of them.
func (r *reader) overrideEnv(d *Document, path string, task *spec.Task) {
	for name, value := range r.opts.OverrideEnv {
		field := yamldoc.Field(path, name)
		d.origins[field] = origin{path: field, option: true}
		taskspec.Override(task, name, value)
	}
}

// keepOverrides puts Options.OverrideEnv into an Experiment. A variable that its template cannot set is kept as a plain default.
func (r *reader) keepOverrides(d *Document, t *spec.TrialTemplate) error {
	kept := &t.Defaults
	for _, name := range slices.Sorted(maps.Keys(r.opts.OverrideEnv)) {
		if path := searchedVariable(d.root.Get(trialSpecPath), name); path != "" {
			return d.errorf(underTrialSpec(path), "gives %s a trial's parameter, so no other value can be given to it", name)
		}
		path := templatePath + ".defaults.env." + name
		kept.Env, d.origins[path] = taskspec.WithVariable(kept.Env, name, r.opts.OverrideEnv[name]), origin{path: path, option: true}
		maySet := bytes.Contains(t.TrialSpec, []byte(strconv.Quote(name))) || bytes.Contains(t.TrialSpec, []byte(`"envFrom"`))
		if maySet && !slices.Contains(kept.Overrides, name) {
			kept.Overrides = append(kept.Overrides, name)
		}
	}
	return nil
}

// searchedVariable returns the path at which a template puts a placeholder in a variable, or "".
func searchedVariable(template *yamldoc.Node, name string) (found string) {
	template.Edit(func(path string, n *yamldoc.Node) *yamldoc.Node {
		inMap := strings.HasSuffix(path, ".env."+name) && strings.Contains(n.Text, placeholderStart)
		inList := strings.Contains(path, ".env[") && textAt(n, "name") == name && strings.Contains(textAt(n, "value"), placeholderStart)
		if inMap || inList {
			found = path
		}
		return n
	})
	return found
}

// overridesOf returns the variables that win over the template's own in each trial.
func overridesOf(defaults spec.TrialDefaults) map[string]string {
	overrides := maps.Clone(defaults.Env)
	maps.DeleteFunc(overrides, func(name, _ string) bool { return !slices.Contains(defaults.Overrides, name) })
	return overrides
}
