package spec

import (
	"cmp"
	"encoding/json"
)

// TrialTemplate is what each trial runs. It is empty in an Experiment whose trials are made by a Go function.
type TrialTemplate struct {
	// TrialParameters declare the placeholders. With none, each Parameter is one, under its own name.
	TrialParameters []TrialParameter `json:"trialParameters,omitempty"`
	// TrialSpec is a Framework, a training job or a batch/v1 Job, with ${trialParameters.NAME} in its values. A
	// placeholder cannot stand in a key, the apiVersion, the kind or a file's path. In the args of an image's entry
	// point a value arrives as it is, but after a leading -c one that would need quoting is refused. If the entry point
	// is itself sh -c, write it as the command, so that the script is known for one.
	TrialSpec json.RawMessage `json:"trialSpec,omitempty"`
	// PrimaryPodLabels choose the TaskRole whose first task reports the metrics, by its template's labels, replica-type
	// or job-role. The default is a training job's chief, master, launcher or worker, and otherwise the first TaskRole.
	PrimaryPodLabels map[string]string `json:"primaryPodLabels,omitempty"`
	// PrimaryContainerName chooses the container or process that reports. In a pod the default is the first container.
	PrimaryContainerName string `json:"primaryContainerName,omitempty"`
	// Defaults apply where the TrialSpec says nothing.
	Defaults TrialDefaults `json:"defaults,omitzero"`
	// Files hold the content of those that the TrialSpec names, captured at submission.
	Files []File `json:"files,omitempty"`
}

// TrialParameter declares a placeholder of a TrialSpec.
type TrialParameter struct {
	// Name is the NAME in ${trialParameters.NAME}.
	Name string `json:"name"`
	// Description is free text.
	Description string `json:"description,omitempty"`
	// Reference is a Parameter's name, or one of ${trialSpec.Name}, ${trialSpec.Namespace}, ${trialSpec.Kind},
	// ${trialSpec.APIVersion}, ${trialSpec.Labels[key]} and ${trialSpec.Annotations[key]}.
	Reference string `json:"reference"`
}

// TrialDefaults keep what was given beside an Experiment at its submission, for the trials that are made later.
type TrialDefaults struct {
	Aurora Aurora `json:"aurora,omitzero"`
	// Queue is the one that trials ask for.
	Queue string `json:"queue,omitempty"`
	// Env is added to every task that has no variable of the same name.
	Env map[string]string `json:"env,omitempty"`
	// Overrides names those of Env that replace a task's own variable too.
	Overrides []string `json:"overrides,omitempty"`
	// IgnoreImages runs the trials' commands on the host.
	IgnoreImages bool `json:"ignoreImages,omitempty"`
	// VolumeRoot is where the agents have a pod's claims and NFS exports, as NAMESPACE/NAME.
	VolumeRoot string `json:"volumeRoot,omitempty"`
	// Volumes maps a claim or an NFS export to its path on the agents, in place of VolumeRoot.
	Volumes map[string]string `json:"volumes,omitempty"`
	// SecretRoot is where the agents have the keys of Secrets, as NAMESPACE/NAME/KEY.
	SecretRoot string `json:"secretRoot,omitempty"`
	// ConfigMaps are those of the Experiment's file that its TrialSpec may name.
	ConfigMaps map[string]ConfigMap `json:"configMaps,omitempty"`
}

// fillSite takes from other what d does not say of the agents.
func (d *TrialDefaults) fillSite(other TrialDefaults) {
	d.Aurora.ContainerRuntime = cmp.Or(d.Aurora.ContainerRuntime, other.Aurora.ContainerRuntime)
	d.VolumeRoot, d.SecretRoot = cmp.Or(d.VolumeRoot, other.VolumeRoot), cmp.Or(d.SecretRoot, other.SecretRoot)
	if len(d.Volumes) == 0 {
		d.Volumes = other.Volumes
	}
}

// ConfigMap is the content of one of Kubernetes's, by key.
type ConfigMap struct {
	// Data is text.
	Data map[string]string `json:"data,omitempty"`
	// BinaryData is in base64.
	BinaryData map[string]string `json:"binaryData,omitempty"`
}

func (t *TrialTemplate) setDefaults(parameters []Parameter) {
	if len(t.TrialSpec) > 0 && len(t.TrialParameters) == 0 {
		for _, p := range parameters {
			t.TrialParameters = append(t.TrialParameters, TrialParameter{Name: p.Name, Reference: p.Name})
		}
	}
	fileSums{}.describe(t.Files)
}

// MetricsCollectorSpec says where trials report their metrics, in Katib's form.
type MetricsCollectorSpec struct {
	Collector Collector     `json:"collector,omitzero"`
	Source    MetricsSource `json:"source,omitzero"`
}

// Collector names the way in which metrics are read.
type Collector struct {
	// Kind is CollectorStdOut when empty.
	Kind CollectorKind `json:"kind,omitempty"`
}

// CollectorKind is a way to read metrics.
type CollectorKind string

// The collectors.
const (
	CollectorStdOut CollectorKind = "StdOut" // metrics are read from standard output and standard error
	CollectorFile   CollectorKind = "File"   // they are read from the file that the source names
)

// MetricsSource is what a Collector reads.
type MetricsSource struct {
	FileSystemPath FileSystemPath `json:"fileSystemPath,omitzero"`
	Filter         MetricsFilter  `json:"filter,omitzero"`
}

// FileSystemPath names the file from which metrics are read.
type FileSystemPath struct {
	// Path is relative to the sandbox or, for a container, absolute. It is /var/log/katib/metrics.log when empty. For an
	// absolute one, each trial has a directory of its own mounted there. A pod's container with no image has the path
	// rewritten, and is refused if its fields never name it.
	Path string `json:"path,omitempty"`
	// Kind is "File" or empty.
	Kind string `json:"kind,omitempty"`
	// Format is MetricsText when empty.
	Format MetricsFormat `json:"format,omitempty"`
}

// MetricsFilter replaces the default pattern for text.
type MetricsFilter struct {
	// MetricsFormat lists regular expressions, whose first group is a name and second a value.
	MetricsFormat []string `json:"metricsFormat,omitempty"`
}

func (m *MetricsCollectorSpec) setDefaults() {
	if file := &m.Source.FileSystemPath; m.Collector.Kind == CollectorFile {
		file.Path = cmp.Or(file.Path, "/var/log/katib/metrics.log")
	}
}
