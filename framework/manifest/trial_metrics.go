package manifest

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/taskspec"
	"github.com/substorm-dev/substorm/framework/manifest/internal/pod"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

const (
	labelsPath      = templatePath + ".primaryPodLabels"
	containerPath   = templatePath + ".primaryContainerName"
	metricsFilePath = collectorPath + ".source.fileSystemPath.path"
)

// mountedFile returns the metrics file, if its path is one that Katib would mount.
func (t *trialReading) mountedFile() string {
	file := path.Clean(t.experiment.Spec.MetricsCollectorSpec.Source.FileSystemPath.Path)
	if !path.IsAbs(file) || path.Dir(file) == "/" {
		return ""
	}
	return file
}

// describeMetrics sets the Metrics of the trial d. Its faults and warnings are about outer, the Experiment.
func (t *trialReading) describeMetrics(outer, d *Document) error {
	s, e := &d.Framework.Spec, &t.experiment.Spec
	if s.Metrics == nil {
		s.Metrics = &spec.Metrics{}
	}
	m, source := s.Metrics, e.MetricsCollectorSpec.Source
	ownSource := m.File != "" || len(m.Patterns) > 0 || !d.root.Get("spec.metrics.format").Empty()
	if ownSource && (e.MetricsCollectorSpec.Collector.Kind != "" || len(source.Filter.MetricsFormat) > 0) {
		return outer.errorf(collectorPath, "cannot be combined with the file, format or patterns in the trialSpec's spec.metrics; keep one of them")
	}
	if !ownSource {
		m.Format, m.Patterns = source.FileSystemPath.Format, slices.Clone(source.Filter.MetricsFormat)
	}
	for _, name := range append([]string{e.Objective.ObjectiveMetricName}, e.Objective.AdditionalMetricNames...) {
		if !slices.Contains(m.Names, name) {
			m.Names = append(m.Names, name)
		}
	}

	role, err := t.primaryRole(outer, d)
	if err != nil {
		return err
	}
	m.TaskRole = s.TaskRoles[role].Name
	if err := t.choosePrimaryProcess(outer, d, role); err != nil {
		return err
	}
	return t.placeFile(outer, d, role)
}

// master returns the index of the TaskRole whose first task Kubeflow labels as the master, or -1 outside training kinds.
// In an MXJob it is a worker, since the others train nothing.
func master(d *Document) int {
	if !strings.HasPrefix(textAt(d.root, "apiVersion"), "kubeflow.org/") {
		return -1
	}
	for _, name := range []string{"chief", "master", "launcher", "worker"} {
		if i := slices.IndexFunc(d.Framework.Spec.TaskRoles, func(r spec.TaskRole) bool { return r.Name == name }); i >= 0 {
			return i
		}
	}
	return -1
}

// hasLabels reports whether the first task of a TaskRole has the labels, as its template's or as an operator would add them.
func (t *trialReading) hasLabels(d *Document, role int, labels map[string]string) bool {
	name, written := d.Framework.Spec.TaskRoles[role].Name, map[string]string{}
	if template, ok := t.pods[rolePath(role)+".task"]; ok {
		_ = decodeField(d, template.path+".metadata.labels", &written) // the template has been read already
	}
	for key, value := range labels {
		own, ok := written[key]
		switch key := strings.TrimPrefix(key, "training.kubeflow.org/"); {
		case ok:
			ok = own == value
		case key == "job-role":
			ok = value == "master" && role == master(d) || value == name
		case key == "replica-type" || key == "FC_TASKROLE_NAME":
			ok = strings.EqualFold(value, name)
		case key == "replica-index" || key == "FC_TASK_INDEX" || key == "batch.kubernetes.io/job-completion-index":
			ok = value == "0"
		}
		if !ok {
			return false
		}
	}
	return true
}

func processNames(task *spec.Task) (names []string) {
	for _, p := range taskspec.Processes(task) {
		names = append(names, p.Name)
	}
	return names
}

// primaryRole returns the index of the TaskRole whose first task reports the metrics.
func (t *trialReading) primaryRole(outer, d *Document) (int, error) {
	s, template := &d.Framework.Spec, &t.experiment.Spec.TrialTemplate
	own, labels := d.root.Get("spec.metrics.taskRole"), template.PrimaryPodLabels
	var matching []int
	var names []string
	for i, role := range s.TaskRoles {
		if role.Tasks() > 0 {
			names = append(names, role.Name)
			if t.hasLabels(d, i, labels) && (own.Empty() || own.Text == role.Name) {
				matching = append(matching, i)
			}
		}
	}
	switch {
	case len(matching) == 0 && len(labels) > 0:
		return 0, outer.errorf(labelsPath, "match the first task of no task role; to choose one of %s, write {replica-type: NAME}", strings.Join(names, ", "))
	case len(matching) == 0:
		return 0, outer.errorf(trialSpecPath, "has no task to report the metrics")
	case len(labels) == 0 && own.Empty() && master(d) >= 0:
		return master(d), nil
	}
	if named := slices.DeleteFunc(slices.Clone(matching), func(i int) bool {
		return !slices.Contains(processNames(&s.TaskRoles[i].Task), template.PrimaryContainerName)
	}); len(named) > 0 {
		matching = named
	}
	if len(matching) > 1 {
		outer.warnOnce(labelsPath, "do not single out a task role, so metrics are read from the first task of %s alone; to choose, write {replica-type: NAME}", s.TaskRoles[matching[0]].Name)
	}
	return matching[0], nil
}

// choosePrimaryProcess leaves a native task's default to the collector. A pod's is its first container.
func (t *trialReading) choosePrimaryProcess(outer, d *Document, role int) error {
	m, task := d.Framework.Spec.Metrics, &d.Framework.Spec.TaskRoles[role].Task
	own, name := textAt(d.root, "spec.metrics.process"), t.experiment.Spec.TrialTemplate.PrimaryContainerName
	switch names := processNames(task); {
	case name == "":
	case own != "" && own != name:
		return outer.errorf(containerPath, "differs from the process in the trialSpec's spec.metrics, %s; keep one of them", yamldoc.Quote(own))
	case !slices.Contains(names, name):
		return outer.errorf(containerPath, "there is no container or process %s in the primary task role, %s; it has %s", yamldoc.Quote(name), m.TaskRole, strings.Join(names, ", "))
	}
	if template, ok := t.pods[rolePath(role)+".task"]; ok {
		name = cmp.Or(name, own, textAt(d.root, template.path+".spec.containers[0].name"))
	}
	m.Process = cmp.Or(name, own)
	return nil
}

func (t *trialReading) placeFile(outer, d *Document, role int) error {
	m, file := d.Framework.Spec.Metrics, t.experiment.Spec.MetricsCollectorSpec.Source.FileSystemPath.Path
	if file == "" {
		return nil
	}
	if file = path.Clean(file); !path.IsAbs(file) {
		m.File = file
		return nil
	}
	template, isPod := t.pods[rolePath(role)+".task"]
	placed := template.MetricsFiles[m.Process]
	if !isPod && t.mountedFile() != "" {
		placed = mountForMetrics(d.Framework, role, file)
	}
	switch m.File = placed.Path; {
	case m.File == "":
		return outer.errorf(metricsFilePath, "%s is outside the sandbox, from which alone metrics can be read; "+
			"write a path relative to it, such as %s, and have the trial write there", file, path.Base(file))
	case placed.Mounted:
	case placed.Named:
		outer.warnOnce(metricsFilePath, "%s is not mounted; the file is $(SUBSTORM_SANDBOX)/%s, and its directory replaces that one in "+
			"the containers' command, args, env and workingDir, but not inside programs or files", path.Dir(file), m.File)
	default:
		return outer.errorf(metricsFilePath, "no metrics would be found: %s cannot be mounted outside a container, and the command, args, env and "+
			"workingDir of %s never name it; run that in an image, pass it the path, or write a path relative to the sandbox", path.Dir(file), m.Process)
	}
	return nil
}

// mountForMetrics gives the processes of a native task a directory of the sandbox in place of that of the file, if they have an image.
func mountForMetrics(f *spec.Framework, role int, file string) pod.MetricsFile {
	task, dir := &f.Spec.TaskRoles[role].Task, path.Dir(file)
	taken := func(v spec.Volume) bool { return path.Clean(v.MountPath) == dir }
	for _, p := range taskspec.Processes(task) {
		reports := p.Name == f.Spec.Metrics.Process || f.Spec.Metrics.Process == "" && !p.Final && !p.Ephemeral
		if reports && (task.ImageOf(&p) == "" || slices.ContainsFunc(p.Volumes, taken)) {
			return pod.MetricsFile{}
		}
	}
	if slices.ContainsFunc(task.Volumes, taken) {
		return pod.MetricsFile{}
	}
	task.Volumes = append(task.Volumes, spec.Volume{SandboxPath: pod.MetricsDir, MountPath: dir})
	return pod.MetricsFile{Path: path.Join(pod.MetricsDir, path.Base(file)), Mounted: true}
}

// warnOnce is for what every sample trial would repeat.
func (d *Document) warnOnce(path, format string, args ...any) {
	if !slices.ContainsFunc(d.Warnings, func(w Warning) bool { return w.Field == path }) {
		d.warnf(path, format, args...)
	}
}
