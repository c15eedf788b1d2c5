// Package queuelabel reads the labels and annotations by which Kubernetes's schedulers are asked for a queue.
package queuelabel

import (
	"cmp"

	"github.com/substorm-dev/substorm/framework/spec"
)

// Kueue is the key of Kueue's label.
const Kueue = "kueue.x-k8s.io/queue-name"

// Keys lists YuniKorn's, Kueue's and Volcano's keys, for a label or an annotation. An earlier one wins.
var Keys = []string{"yunikorn.apache.org/queue", Kueue, "scheduling.volcano.sh/queue-name", "volcano.sh/queue-name"}

// Plain is the key of YuniKorn's older label, which comes after all of those.
const Plain = "queue"

// Find returns the queue that the metadata asks for, or "".
func Find(m *spec.Metadata) string {
	for _, key := range Keys {
		name := cmp.Or(m.Labels[key], m.Annotations[key])
		// Kueue and Volcano fill in "default" for a job that names no queue.
		if name != "" && name != "default" {
			return name
		}
	}
	return m.Labels[Plain]
}
