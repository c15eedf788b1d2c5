package manifest

import (
	"bytes"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/manifest/internal/pod"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// Trial returns the Framework of one of an Experiment's trials, with its defaults set and its metrics
// described. It reads no file: all that it needs is in e. Its error is a *spec.FieldError about e.
func Trial(e *spec.Experiment, t *spec.Trial) (*spec.Framework, error) {
	e = e.Clone()
	e.SetDefaults()
	roots, err := yamldoc.Parse(bytes.NewReader(e.Spec.TrialTemplate.TrialSpec))
	switch {
	case err != nil:
		return nil, &spec.FieldError{Field: trialSpecPath, Message: err.Error()}
	case len(roots) != 1 || roots[0].Kind != yamldoc.Map:
		return nil, &spec.FieldError{Field: trialSpecPath, Message: "must be one document with apiVersion, kind and spec"}
	}
	r := reader{trial: &trialReading{experiment: e, stored: true}, late: slices.Collect(maps.Keys(e.Metadata.Inherited.Env))}
	d, fault := r.readTrial(&Document{}, roots[0], t)
	if fault != nil {
		return nil, &spec.FieldError{Field: fault.Field, Message: fault.Message}
	}
	return d.Framework, nil
}

// trialReading is what a reader knows of the trial that it reads. A nil one takes no notes.
type trialReading struct {
	experiment *spec.Experiment
	// stored says that the files are in the Experiment.
	stored bool
	// files otherwise collects each task's, by the path of the map that holds their list.
	files map[string][]spec.File
	// pods has the templates, by the path of their tasks in the Framework.
	pods map[string]convertedPod
}

type convertedPod struct {
	path string
	pod.Result
}

func (t *trialReading) notePod(task, template string, result pod.Result) {
	if t != nil {
		t.pods[task] = convertedPod{template, result}
	}
}

// noteFiles keeps a task's files for the Experiment.
func (t *trialReading) noteFiles(d *Document, list string, task *spec.Task) {
	holder := strings.TrimSuffix(list, ".files")
	if t == nil || t.stored || d.root.Get(holder) == nil {
		return
	}
	if _, known := t.files[holder]; !known {
		t.files[holder] = slices.Clone(task.Files)
	}
}

// storedFiles finds an entry among the Experiment's files: by its sum, or else as a path or a directory.
func (t *trialReading) storedFiles(d *Document, field string, entry spec.File) (found []spec.File, err error) {
	name := path.Clean(entry.Path)
	for _, file := range t.experiment.Spec.TrialTemplate.Files {
		switch {
		case entry.SHA256 != "" && entry.SHA256 == file.SHA256:
			file.Path, file.Executable = entry.Path, entry.Executable
			return []spec.File{file}, nil
		case entry.SHA256 == "" && (name == "." || strings.HasPrefix(file.Path+"/", name+"/")):
			found = append(found, file)
		}
	}
	if found == nil {
		return nil, d.errorf(field, "%s is not among the files of the trialTemplate", entry.Path)
	}
	return found, nil
}

// readTrial reads the template with a trial's values. outer is the Experiment's own Document, for its lines.
func (r *reader) readTrial(outer *Document, template *yamldoc.Node, t *spec.Trial) (*Document, *Error) {
	e := r.trial.experiment
	given := e.Spec.TrialTemplate.Defaults
	r.opts.Aurora, r.opts.Queue, r.opts.IgnoreImages = given.Aurora, given.Queue, given.IgnoreImages
	r.opts.VolumeRoot, r.opts.Volumes, r.opts.SecretRoot = given.VolumeRoot, given.Volumes, given.SecretRoot
	r.configMaps = map[string]map[string]spec.ConfigMap{"": given.ConfigMaps}
	r.opts.Env = map[string]string{"KATIB_TRIAL_NAME": t.Name}
	maps.Copy(r.opts.Env, given.Env)
	r.opts.OverrideEnv = overridesOf(given)
	r.trial.pods = map[string]convertedPod{}

	d := &Document{File: outer.File, Line: template.Line, root: template, origins: map[string]origin{}}
	values, err := newSubstitution(outer, template, e, t)
	if err != nil {
		return nil, fileError(d.File, err)
	}
	if err := r.decodeTrial(d, values, t); err != nil {
		outer.complete = d.complete
		return nil, eachFault(inTrialSpec(fileError(d.File, d.Locate(err))), func(fault *Error) *Error {
			fault.Message = values.reveal(fault.Message)
			return fault
		})
	}
	if err := r.trial.describeMetrics(outer, d); err != nil {
		return nil, fileError(d.File, err)
	}
	d.Framework.SetDefaults()
	if err := d.Framework.Validate(); err != nil {
		return nil, inTrialSpec(fileError(d.File, d.Locate(err)))
	}
	for i := range d.Warnings {
		d.Warnings[i].Message = values.reveal(d.Warnings[i].Message)
	}
	return d, nil
}

func (r *reader) decodeTrial(d *Document, values *substitution, t *spec.Trial) error {
	if err := values.intoTemplate(d); err != nil {
		return err
	}
	metadata := d.root.Get("metadata")
	if metadata == nil {
		metadata = &yamldoc.Node{Kind: yamldoc.Map, Line: d.root.Line}
	}
	for _, field := range [][2]string{{"name", t.Name}, {"namespace", r.trial.experiment.Metadata.Namespace}} {
		if written := textAt(metadata, field[0]); written != "" && written != field[1] {
			d.warnf("metadata."+field[0], "is ignored: a trial's %s comes from its Experiment", field[0])
		}
		metadata = withKey(metadata, field[0], scalar(metadata.Line, field[1]))
	}
	if !metadata.Get("sharedWith").Empty() {
		d.warnf("metadata.sharedWith", "is ignored: a trial is shared as its Experiment is")
	}
	d.root = withKey(d.root, "metadata", metadata)
	if err := r.document(d); err != nil {
		return err
	}
	s := &d.Framework.Spec
	switch {
	case s.ExecutionType != spec.ExecutionStart:
		return d.errorf("spec.executionType", "must be Start, or no trial would run; the Experiment has an executionType of its own")
	case s.RunPolicy.Suspend:
		return d.errorf(d.firstWritten("spec.suspend", "spec.runPolicy.suspend"), "must be false, or no trial would run")
	}
	return values.intoFramework(d)
}

// firstWritten returns the first of the paths that the document has, or else the last.
func (d *Document) firstWritten(paths ...string) string {
	if i := slices.IndexFunc(paths, func(path string) bool { return d.root.Get(path) != nil }); i >= 0 {
		return paths[i]
	}
	return paths[len(paths)-1]
}

func underTrialSpec(path string) string { return strings.TrimSuffix(trialSpecPath+"."+path, ".") }

// inTrialSpec turns the faults of a trial's document into its Experiment's.
func inTrialSpec(faults *Error) *Error { return placed(faults, trialSpecPath) }

// isFrameworkPath reports whether a path is one that a Framework has and an Experiment has not.
func isFrameworkPath(path string) bool {
	return slices.ContainsFunc([]string{
		"taskRoles", "aurora", "queue", "priority", "retryPolicy", "runPolicy", "restartScope", "barrier", "failureRules", "sharedDir", "metrics",
	}, func(field string) bool { return yamldoc.Within(path, "spec."+field) })
}
