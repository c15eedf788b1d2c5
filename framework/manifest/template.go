package manifest

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/manifest/internal/pod"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// foreignHeader is the top of a Kubernetes object that holds pod templates.
type foreignHeader struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name         string            `json:"name"`
		GenerateName string            `json:"generateName"`
		Namespace    string            `json:"namespace"`
		Labels       map[string]string `json:"labels"`
		Annotations  map[string]string `json:"annotations"`
		SharedWith   []string          `json:"sharedWith"`
	} `json:"metadata"`
	Spec   *yamldoc.Node `json:"spec"`
	Status *yamldoc.Node `json:"status"`
}

// jobExtensions are fields of a native spec that such an object's spec may have too.
type jobExtensions struct {
	Aurora        spec.Aurora        `json:"aurora"`
	ExecutionType spec.ExecutionType `json:"executionType"`
	Queue         string             `json:"queue"`
	Priority      int32              `json:"priority"`
	SharedDir     string             `json:"sharedDir"`
	FailureRules  []spec.FailureRule `json:"failureRules"`
	Metrics       *spec.Metrics      `json:"metrics"`
}

// taskExtensions are fields of a native task that may stand beside a template.
type taskExtensions struct {
	Files       []spec.File                `json:"files"`
	Fetch       []spec.Fetch               `json:"fetch"`
	EnvFromFile map[string]string          `json:"envFromFile"`
	Constraints map[string]spec.Constraint `json:"constraints"`

	PodGracefulDeletionTimeoutSec *int `json:"podGracefulDeletionTimeoutSec"`
}

// decodeForeign returns an object's metadata, and decodes its spec.
func decodeForeign[T any](d *Document, into *T) (spec.Metadata, error) {
	var h foreignHeader
	root := d.root.Without(func(key string) bool { return strings.HasPrefix(key, "x-") })
	if metadata := root.Get("metadata"); metadata != nil && metadata.Kind == yamldoc.Map {
		root = withKey(root, "metadata", metadata.Without(func(key string) bool { return slices.Contains(pod.MetadataKeys, key) }))
	}
	if err := yamldoc.Decode(yamldoc.Decoder{}, root, "", &h); err != nil {
		return spec.Metadata{}, err
	}
	m := h.Metadata
	meta := spec.Metadata{Name: m.Name, GenerateName: m.GenerateName, Namespace: m.Namespace, Labels: m.Labels, Annotations: m.Annotations, SharedWith: m.SharedWith}
	return meta, yamldoc.Decode(yamldoc.Decoder{}, h.Spec, "spec", into)
}

// apply puts the extensions into a Framework. The user's failure rules go before those that it has.
func (e jobExtensions) apply(d *Document) {
	s := &d.Framework.Spec
	s.Aurora, s.ExecutionType, s.Queue, s.Priority, s.SharedDir = e.Aurora, e.ExecutionType, e.Queue, e.Priority, e.SharedDir
	s.FailureRules, s.Metrics = slices.Concat(e.FailureRules, s.FailureRules), e.Metrics
}

// podTemplate is a template, which may have been amended, and the TaskRole that it becomes.
type podTemplate struct {
	taskExtensions
	// holder is the path of the map that has the key "template".
	holder string
	node   *yamldoc.Node
	index  int
}

// convertTemplate fills in a task. What restarts it is the caller's business, so the pod's own policy is left out.
func (r *reader) convertTemplate(d *Document, t podTemplate, task *spec.Task, opts pod.Options) error {
	at, path := rolePath(t.index)+".task", t.holder+".template"
	if t.node == nil {
		return d.errorf(path, "is missing")
	}
	d.origins[rolePath(t.index)], d.origins[at] = origin{path: t.holder}, origin{path: path}
	for _, field := range []string{"files", "fetch", "envFromFile", "constraints", "podGracefulDeletionTimeoutSec"} {
		d.origins[at+"."+field] = origin{path: t.holder + "." + field}
	}
	task.Files, task.Fetch, task.EnvFromFile, task.Constraints = t.Files, t.Fetch, t.EnvFromFile, maps.Clone(t.Constraints)
	task.PodGracefulDeletionTimeoutSec, opts.WriteOff = t.PodGracefulDeletionTimeoutSec, true
	r.addEnv(d, at+".env", task)

	root := withPath(d.root, path, withPath(t.node, "spec.restartPolicy", nil))
	result, err := pod.Convert(root, path, task, r.podOptions(d, task, opts))
	if err != nil {
		return err
	}
	r.trial.notePod(at, path, result)
	d.addPod(at, path, result)
	written := t.holder + ".files"
	if err := r.captureFiles(d, written, task); err != nil {
		return err
	}
	for i := range task.Files {
		d.origins[yamldoc.Index(at+".files", i)] = d.origins[yamldoc.Index(written, i)]
	}
	addPodFiles(d, at, task, result.Files)
	return nil
}

// podOptions adds to opts what every template of the file gets.
func (r *reader) podOptions(d *Document, task *spec.Task, opts pod.Options) pod.Options {
	opts.IgnoreImages, opts.Expanded, opts.Storage = r.opts.IgnoreImages, &r.expanded, r.storage(d)
	opts.Runtime = cmp.Or(spec.ContainerRuntime(textAt(d.root, "spec.aurora.containerRuntime")), r.opts.Aurora.ContainerRuntime)
	opts.Overridden, opts.Late = r.opts.OverrideEnv, r.late
	opts.PodName, opts.Labels = "{{FC_POD_NAME}}", r.trial.withTrialLabels(opts.Labels)
	opts.InSandbox = len(task.Files)+len(task.Fetch)+len(r.opts.Files) > 0
	if r.trial != nil {
		opts.Accepted = r.trial.stored && r.trial.experiment.Metadata.UID != ""
		opts.MetricsFile = r.trial.mountedFile()
		opts.MetricsContainer = cmp.Or(r.trial.experiment.Spec.TrialTemplate.PrimaryContainerName, textAt(d.root, "spec.metrics.process"))
	}
	return opts
}

// addPodFiles gives the task at a path of the Framework the files of its pod's ConfigMaps, after the user's own.
func addPodFiles(d *Document, at string, task *spec.Task, files []pod.File) {
	for _, file := range files {
		d.origins[yamldoc.Index(at+".files", len(task.Files))] = origin{path: file.Origin}
		task.Files = append(task.Files, file.File)
		warnOfScripts(d, file.Origin, []spec.File{file.File})
	}
}

// finishForeign is finish for a Framework whose tasks already have their files.
func (r *reader) finishForeign(d *Document) error {
	roles := d.Framework.Spec.TaskRoles
	files := make([][]spec.File, len(roles))
	for i := range roles {
		files[i], roles[i].Task.Files = roles[i].Task.Files, nil
	}
	origins := maps.Clone(d.origins)
	leaveStartToQueue(d)
	if err := r.finish(d, pod.Options{}); err != nil {
		return err
	}
	maps.Copy(d.origins, origins)
	for i := range roles {
		roles[i].Task.Files = files[i]
	}
	d.Framework.SetDefaults()
	return fieldErrors(d.Framework.Faults())
}

// withKey returns a copy of the map n in which key has that value, or is absent for nil.
// What is no map comes back as it is, for the decoder to refuse.
func withKey(n *yamldoc.Node, key string, value *yamldoc.Node) *yamldoc.Node {
	if n == nil || n.Kind != yamldoc.Map {
		return n
	}
	entries := slices.Clone(n.Entries)
	if i := slices.IndexFunc(entries, func(e yamldoc.Entry) bool { return e.Key == key }); i >= 0 {
		entries[i].Value = value
	} else {
		entries = append(entries, yamldoc.Entry{Key: key, Line: n.Line, Value: value})
	}
	return (&yamldoc.Node{Line: n.Line, Entries: entries}).Without(func(k string) bool { return k == key && value == nil })
}

// withPath is withKey for keys joined by dots.
func withPath(n *yamldoc.Node, path string, value *yamldoc.Node) *yamldoc.Node {
	key, rest, nested := strings.Cut(path, ".")
	if nested {
		value = withPath(n.Get(key), rest, value)
	}
	return withKey(n, key, value)
}

// withItems returns n with each item of the list at path replaced by what edit makes of it.
func withItems(n *yamldoc.Node, path string, edit func(i int, item *yamldoc.Node) *yamldoc.Node) *yamldoc.Node {
	list := n.Get(path)
	if list == nil || list.Kind != yamldoc.List {
		return n
	}
	edited := &yamldoc.Node{Kind: yamldoc.List, Line: list.Line}
	for i, item := range list.Items {
		edited.Items = append(edited.Items, edit(i, item))
	}
	return withPath(n, path, edited)
}

// withContainers returns a template with each container, init containers too, replaced
// by what edit makes of it. edit is told the container's path within the template.
func withContainers(template *yamldoc.Node, edit func(path string, container *yamldoc.Node) *yamldoc.Node) *yamldoc.Node {
	for _, list := range []string{"spec.initContainers", "spec.containers"} {
		template = withItems(template, list, func(i int, c *yamldoc.Node) *yamldoc.Node { return edit(yamldoc.Index(list, i), c) })
	}
	return template
}

// withContainer returns a template with one of its containers replaced by what edit makes of it.
func withContainer(template *yamldoc.Node, index int, edit func(*yamldoc.Node) *yamldoc.Node) *yamldoc.Node {
	return withItems(template, "spec.containers", func(i int, c *yamldoc.Node) *yamldoc.Node {
		if i != index {
			return c
		}
		return edit(c)
	})
}

// withWords returns a container with its command, its args and the values of its env replaced by what edit makes of them.
func withWords(container *yamldoc.Node, edit func(path, word string) string) *yamldoc.Node {
	word := func(path string, n *yamldoc.Node) *yamldoc.Node {
		if n == nil || n.Kind != yamldoc.Scalar {
			return n
		}
		return scalar(n.Line, edit(path, n.Text))
	}
	for _, list := range []string{"command", "args"} {
		container = withItems(container, list, func(i int, n *yamldoc.Node) *yamldoc.Node { return word(yamldoc.Index(list, i), n) })
	}
	return withItems(container, "env", func(i int, v *yamldoc.Node) *yamldoc.Node {
		if v.Get("value") == nil {
			return v
		}
		return withKey(v, "value", word(yamldoc.Index("env", i)+".value", v.Get("value")))
	})
}

func scalar(line int, text string) *yamldoc.Node {
	return &yamldoc.Node{Kind: yamldoc.Scalar, Line: line, Text: text}
}

// textAt returns the scalar at path, or "".
func textAt(n *yamldoc.Node, path string) string {
	if found := n.Get(path); found != nil {
		return found.Text
	}
	return ""
}
