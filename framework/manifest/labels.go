package manifest

import (
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/manifest/internal/pod"
	"github.com/substorm-dev/substorm/framework/spec"
)

// This file has the labels that Kubernetes's controllers put on each pod, which a container can read by a fieldRef.

const (
	frameworkName = "$(FC_FRAMEWORK_NAME)"
	taskIndex     = "$(FC_TASK_INDEX)"
)

func jobLabels(indexed, limitedPerIndex bool) map[string]string {
	const prefix = "batch.kubernetes.io/"
	labels := map[string]string{}
	for key, value := range map[string]string{"job-name": frameworkName, "controller-uid": "$(FC_FRAMEWORK_UID)"} {
		labels[key], labels[prefix+key] = value, value
	}
	if indexed {
		labels[prefix+"job-completion-index"] = taskIndex
	}
	if limitedPerIndex {
		labels[prefix+"job-index-failure-count"] = "$(SUBSTORM_COUNTED_RETRIES)"
		labels[prefix+"job-index-ignored-failure-count"] = "$(SUBSTORM_FREE_RETRIES)"
	}
	return labels
}

// replicaLabels returns the labels of a training job's role, under their present names and their earlier ones.
func replicaLabels(d *Document, s *spec.FrameworkSpec, index int) map[string]string {
	role, kind := &s.TaskRoles[index], strings.ToLower(textAt(d.root, "kind"))
	own := map[string]string{
		"job-name": frameworkName, "replica-type": role.Name, "replica-index": taskIndex, "operator-name": kind + "-controller",
	}
	switch {
	case textAt(d.root, "apiVersion") == mpiOperatorVersion:
		own["operator-name"], own["job-role"] = "mpi-operator", role.Name
		var launcherFirst bool
		_ = decodeField(d, "spec.runLauncherAsWorker", &launcherFirst) // the spec has been read already
		if launcherFirst && role.Name == "worker" {
			own["replica-index"] = pod.Unknown // these count from 1
		}
	case slices.Contains([]string{"chief", "master", "launcher"}, role.Name), kind == "mxjob" && role.Name == "server":
		own["job-role"] = "master"
	case (kind == "tfjob" || kind == "jaxjob") && role.Name == "worker" && s.TaskRole("chief") == nil && s.TaskRole("master") == nil:
		own["job-role"] = "master"
		if role.Tasks() > 1 {
			own["job-role"] = pod.Unknown // only worker 0 has it
		}
	}
	labels := map[string]string{"group-name": "kubeflow.org"}
	for key, value := range own {
		labels["training.kubeflow.org/"+key], labels[key], labels[strings.TrimSuffix(kind, "job")+"-"+key] = value, value, value
	}
	return labels
}

// withTrialLabels adds Katib's to the labels of a pod, if that belongs to a trial.
func (t *trialReading) withTrialLabels(labels map[string]string) map[string]string {
	if t == nil {
		return labels
	}
	return merged(map[string]string{"katib.kubeflow.org/experiment": t.experiment.Metadata.SampleName(), "katib.kubeflow.org/trial": frameworkName}, labels)
}
