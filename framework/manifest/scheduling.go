package manifest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/queuelabel"
	"github.com/substorm-dev/substorm/internal/lazy"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// This file reads the labels and annotations that are meant for Kueue, Volcano and YuniKorn, and a Job's own scheduling.

const kueueTimeLimit = "kueue.x-k8s.io/max-exec-time-seconds"

var schedulerKey = lazy.Regexp(`^(?:kueue\.x-k8s\.io|yunikorn\.apache\.org|(?:scheduling\.)?volcano\.sh|scheduling\.(?:x-)?k8s\.io)/`)

// readSchedulerLabels gives the Framework the queue that its pods ask for, and sets aside what only those schedulers act on.
func readSchedulerLabels(d *Document) error {
	asked := map[string]string{} // the first path for each key that names a queue
	for _, holder := range append([]string{""}, d.templates...) {
		for _, field := range []string{"metadata.labels", "metadata.annotations"} {
			at := yamldoc.Field(holder, field)
			for _, entry := range cmp.Or(d.root.Get(at), &yamldoc.Node{}).Entries {
				if err := readSchedulerLabel(d, yamldoc.Field(at, entry.Key), entry.Key, asked); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func readSchedulerLabel(d *Document, path, key string, asked map[string]string) error {
	m, value := &d.Framework.Metadata, textAt(d.root, path)
	switch {
	case value == "":
	case path == "metadata.labels."+kueueTimeLimit:
		return limitTime(d, path)
	case strings.HasSuffix(path, "metadata.labels."+queuelabel.Plain):
		// Programs have their own uses for so plain a label, so pods may differ in it. As in YuniKorn, the first counts.
		m.Labels = merged(map[string]string{key: value}, m.Labels)
	case !slices.Contains(queuelabel.Keys, key):
		if schedulerKey().MatchString(key) {
			d.ignored = append(d.ignored, ignoredField{path, key})
		}
	case asked[key] == "":
		asked[key] = path
		if !strings.HasPrefix(path, "metadata.") {
			m.Labels = merged(map[string]string{key: value}, m.Labels)
		}
	case textAt(d.root, asked[key]) != value && d.Framework.Spec.Queue == "":
		return d.errorf(path, "names another queue than line %d does, and a job is admitted whole; name one, or write spec.queue", d.root.LineOf(asked[key]))
	}
	return nil
}

// limitTime makes Kueue's limit the Framework's deadline, unless that is shorter.
func limitTime(d *Document, path string) error {
	var seconds int
	if err := decodeField(d, path, &seconds); err != nil {
		return err
	}
	if policy := &d.Framework.Spec.RunPolicy; policy.ActiveDeadlineSeconds == nil || seconds < *policy.ActiveDeadlineSeconds {
		policy.ActiveDeadlineSeconds, d.origins["spec.runPolicy.activeDeadlineSeconds"] = &seconds, origin{path: path}
	}
	return nil
}

// leaveStartToQueue clears suspend in a job of Kueue's, where it only says that the job waits to be admitted.
func leaveStartToQueue(d *Document) {
	if m := d.Framework.Metadata; cmp.Or(m.Labels[queuelabel.Kueue], m.Annotations[queuelabel.Kueue]) != "" {
		d.Framework.Spec.RunPolicy.Suspend = false
	}
}

// jobScheduling is what a Job asks of Kubernetes's scheduler.
type jobScheduling struct {
	Policy         *yamldoc.Node `json:"schedulingPolicy"`
	Constraints    *yamldoc.Node `json:"schedulingConstraints"`
	DisruptionMode struct {
		Single *yamldoc.Node `json:"single"`
		All    *yamldoc.Node `json:"all"`
	} `json:"disruptionMode"`
	ResourceClaims *yamldoc.Node `json:"resourceClaims"`
}

// check sets aside what only places the pods, and refuses the rest.
func (s jobScheduling) check(d *Document) error {
	const path = "spec.scheduling"
	switch {
	case s.DisruptionMode.All != nil:
		return d.errorf(path+".disruptionMode.all", "is not supported: a Job's tasks are preempted one by one; write a native Framework with restartScope: Gang")
	case !s.ResourceClaims.Empty():
		return d.errorf(path+".resourceClaims", "is not supported: Aurora has no claims; ask for nvidia.com/gpu under a container's limits")
	case s.Policy.Get("gang") != nil:
		d.warnf(path+".schedulingPolicy.gang", "is ignored: each task starts when it is placed; to start them together, write a native Framework with spec.barrier")
	}
	if !s.Constraints.Empty() {
		d.ignore(path + ".schedulingConstraints")
	}
	return nil
}
