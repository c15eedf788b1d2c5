package pod

import (
	"cmp"
	"slices"

	"github.com/substorm-dev/substorm/framework/training"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// The taints of a node that has stopped answering, and of one that says it is unwell, which Mesos has no word for.
const unreachable, notReady = "node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready"

func (t toleration) ofUnreachable() bool {
	return (t.Effect == "" || t.Effect == "NoExecute") &&
		(t.Key == unreachable && t.Value == "" || t.Key == "" && t.Operator == "Exists")
}

// tolerations bounds the wait for a task on an unreachable agent as Kubernetes does.
func (c *converter) tolerations() {
	path, all := c.path+".tolerations", c.Spec.Tolerations
	if slices.ContainsFunc(all, func(t toleration) bool { return t.Key != unreachable && t.Key != notReady }) {
		c.ignore(path)
	}
	bound := &c.task.PodGracefulDeletionTimeoutSec
	i := slices.IndexFunc(all, toleration.ofUnreachable)
	if i < 0 {
		if c.opts.WriteOff {
			*bound = cmp.Or(*bound, new(training.DefaultPodGracefulDeletionTimeoutSec))
		}
		return
	}
	path = yamldoc.Index(path, i)
	switch seconds := all[i].TolerationSeconds; {
	case *bound != nil || !c.opts.WriteOff:
		if seconds != nil {
			c.warnf(path, "is ignored: podGracefulDeletionTimeoutSec alone says how long a task on an unreachable agent is waited for")
		}
	case seconds == nil:
		c.warnf(path, "has no tolerationSeconds, so a task on an unreachable agent is waited for without end, as in Kubernetes")
	default:
		path += ".tolerationSeconds"
		*bound, c.Origins["podGracefulDeletionTimeoutSec"] = new(max(*seconds, 0)), path
		if grace := *cmp.Or(c.task.KillGraceSeconds, new(defaultGrace)); *seconds <= grace {
			c.warnf(path, "also bounds the wait for a task that is being stopped, so its successor can start within its grace period of %d s", grace)
		}
	}
}
