package manifest

import (
	"slices"

	"github.com/substorm-dev/substorm/framework/manifest/internal/pod"
	"github.com/substorm-dev/substorm/framework/spec"
)

const frameworkControllerVersion = "frameworkcontroller.microsoft.com/v1"

// variablesOf2018 maps the names that FrameworkController first used to today's.
// A manifest does not say which it was written for, so its containers get both.
var variablesOf2018 = map[string]string{
	"FRAMEWORK_NAME":                 "FC_FRAMEWORK_NAME",
	"POD_NAMESPACE":                  "FC_FRAMEWORK_NAMESPACE",
	"TASKROLE_NAME":                  "FC_TASKROLE_NAME",
	"TASK_INDEX":                     "FC_TASK_INDEX",
	"CONFIGMAP_NAME":                 "FC_CONFIGMAP_NAME",
	"CONFIGMAP_UID":                  "FC_CONFIGMAP_UID",
	"POD_NAME":                       "FC_POD_NAME",
	"POD_UID":                        "FC_POD_UID",
	"FRAMEWORK_ATTEMPT_ID":           "FC_FRAMEWORK_ATTEMPT_ID",
	"FRAMEWORK_ATTEMPT_INSTANCE_UID": "FC_FRAMEWORK_ATTEMPT_INSTANCE_UID",
	"TASK_ATTEMPT_ID":                "FC_TASK_ATTEMPT_ID",
	"TASK_ATTEMPT_INSTANCE_UID":      "FC_TASK_ATTEMPT_INSTANCE_UID",
}

// frameworkController reads a manifest in which, as upstream, an omitted number is 0.
func (r *reader) frameworkController(d *Document) error {
	if err := decodeFramework(d); err != nil {
		return err
	}
	for i := range d.Framework.Spec.TaskRoles {
		role, path := &d.Framework.Spec.TaskRoles[i], rolePath(i)
		if role.TaskNumber == nil {
			role.TaskNumber = new(0)
			d.warnf(path+".taskNumber", "is not set, which in a FrameworkController manifest means 0")
		}
		if policy := &role.FrameworkAttemptCompletionPolicy; policy.MinFailedTaskCount == nil {
			policy.MinFailedTaskCount = new(spec.Never)
			d.warnf(path+minFailedPath, "is not set, which in a FrameworkController manifest means that %s", failuresIgnored)
		} else if *policy.MinFailedTaskCount == spec.Never {
			d.warnf(path+minFailedPath, "is -1, so %s", failuresIgnored)
		}
	}
	return r.finish(d, pod.Options{RestartPolicy: pod.RestartAlways, Aliases: variablesOf2018})
}

const (
	minFailedPath   = ".frameworkAttemptCompletionPolicy.minFailedTaskCount"
	failuresIgnored = "this task role's failures are ignored, and the Framework can succeed although they all fail; write 1 to fail with the first"
)

// warnOfPolicies names settings of a valid Framework whose effect is seldom meant.
func warnOfPolicies(d *Document) {
	roles := d.Framework.Spec.TaskRoles
	for i, role := range roles {
		switch policy, tasks := role.FrameworkAttemptCompletionPolicy, role.Tasks(); {
		case policy.FailAtEnd, policy.WorkQueue: // these heed failures whatever the threshold
		case *policy.MinFailedTaskCount == 0:
			d.warnf(rolePath(i)+minFailedPath, "is 0, so %s", failuresIgnored)
		case *policy.MinFailedTaskCount > tasks && tasks > 0 && policy.SucceedsWith == "":
			d.warnf(rolePath(i)+minFailedPath, "is more than the taskNumber of %d, so %s", tasks, failuresIgnored)
		}
	}
	warnOfUnaskedBarrier(d)
	mayEnd := func(role spec.TaskRole) bool {
		return role.Tasks() > 0 || len(role.FrameworkAttemptCompletionPolicy.SuccessSets) > 0 // a set of no tasks is met at once
	}
	if !slices.ContainsFunc(roles, mayEnd) && d.root.Get("spec.parallelism") == nil { // a Job has a warning of its own
		d.warnf("spec.taskRoles", "has no tasks at all, so the Framework waits for ever unless it is scaled up or stopped")
	}
}

// convertPod turns the pod of the task at path, if it has one, into processes. It returns the files that they need.
func (r *reader) convertPod(d *Document, path string, task *spec.Task, opts pod.Options) ([]pod.File, error) {
	if d.root.Get(path+".pod") == nil {
		return nil, nil
	}
	for _, key := range []string{"command", "args", "processes", "order"} {
		if d.root.Get(path+"."+key) != nil {
			return nil, d.errorf(path+"."+key, "cannot be combined with pod")
		}
	}
	result, err := pod.Convert(d.root, path+".pod", task, r.podOptions(d, task, opts))
	r.trial.notePod(path, path+".pod", result)
	if result.Barrier != nil {
		addBarrier(d, result.Barrier)
	}
	d.addPod(path, path+".pod", result)
	return result.Files, err
}
