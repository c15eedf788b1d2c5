package pod

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// images settles the image in which each container runs, and gives the task one that all share.
func (c *converter) images() {
	for _, m := range c.all {
		switch {
		case c.opts.IgnoreImages:
		case c.task.Image == "":
			m.image = m.Image
		default:
			if m.image = c.task.Image; m.Image != "" && m.Image != m.image {
				c.warnf(m.path+".image", "is replaced by the task's image, %s", m.image)
			}
		}
		m.contained = m.image != "" && c.opts.Runtime != spec.RuntimeMesos
		m.pullPolicy = c.pullPolicy(m)
		switch {
		case len(m.Command) > 0 || m.contained:
		case m.image != "":
			c.failf(m.path+".command", "is missing, and the mesos container runtime cannot run an image's entry point; write it here, or choose another runtime")
		case m.Image != "" || c.task.Image != "":
			c.failf(m.path+".command", "is missing, and with Options.IgnoreImages there is no entry point to run; write it here")
		default:
			c.failf(m.path+".command", "is missing, and so is the image whose entry point would run in its place")
		}
	}
	first := c.mains()[0]
	if c.task.Image == "" && !slices.ContainsFunc(c.all, func(m *member) bool { return m.image != first.image }) {
		c.task.Image, c.Origins["image"] = first.image, first.path+".image"
	}
}

// pullPolicy returns a container's, with Kubernetes's default. It is empty where the task's own will do.
func (c *converter) pullPolicy(m *member) spec.PullPolicy {
	switch policy := cmp.Or(spec.PullPolicy(m.ImagePullPolicy), c.task.ImagePullPolicy); {
	case !slices.Contains([]spec.PullPolicy{"", spec.PullAlways, spec.PullIfNotPresent, spec.PullNever}, policy):
		c.refusef(m.path+".imagePullPolicy", "must be Always, IfNotPresent or Never, not %s", yamldoc.Quote(m.ImagePullPolicy))
	case m.image == "", !m.contained && c.opts.Accepted:
	case policy == "" && m.contained && isLatest(m.image):
		return spec.PullAlways
	case policy != cmp.Or(c.task.ImagePullPolicy, spec.PullIfNotPresent):
		return policy
	}
	return ""
}

// isLatest reports whether an image has the tag latest, or neither a tag nor a digest.
func isLatest(image string) bool {
	_, tag, tagged := strings.Cut(path.Base(image), ":")
	return !tagged || tag == "latest"
}
