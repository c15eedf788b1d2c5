package pod

import (
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/manifest/internal/yamldoc"
	"github.com/substorm-dev/substorm/framework/spec"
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
		c.checkPullPolicy(m)
		switch {
		case len(m.Command) > 0 || m.contained:
		case m.image != "":
			c.failf(m.path+".command", "is missing, and the mesos container runtime cannot run an image's entry point; write it here, or choose another runtime")
		case m.Image != "" || c.task.Image != "":
			c.failf(m.path+".command", "is missing, and with --ignore-images there is no entry point to run; write it here")
		default:
			c.failf(m.path+".command", "is missing, and so is the image whose entry point would run in its place")
		}
	}
	first := c.mains()[0]
	if c.task.Image == "" && !slices.ContainsFunc(c.all, func(m *member) bool { return m.image != first.image }) {
		c.task.Image, c.Origins["image"] = first.image, first.path+".image"
	}
}

func (c *converter) checkPullPolicy(m *member) {
	switch path := m.path + ".imagePullPolicy"; {
	case !slices.Contains([]string{"", "Always", "IfNotPresent", "Never"}, m.ImagePullPolicy):
		c.refusef(path, "must be Always, IfNotPresent or Never, not %s", yamldoc.Quote(m.ImagePullPolicy))
	case m.ImagePullPolicy == "", m.ImagePullPolicy == "IfNotPresent", m.image == "", strings.Contains(m.image, "@"):
	default:
		c.warnf(path, "is ignored: an image is pulled only if the task's user does not have it on the agent; for a new version, name a new tag or a digest")
	}
}
