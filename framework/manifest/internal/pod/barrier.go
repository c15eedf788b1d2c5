package pod

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/roster"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

const (
	// barrierDir is where FrameworkController's barrier leaves its two files.
	barrierDir = "/mnt/frameworkbarrier"

	timeoutVariable, intervalVariable = "BARRIER_CHECK_TIMEOUT_SEC", "BARRIER_CHECK_INTERVAL_SEC"
	// FrameworkController's default and bounds for the timeout.
	defaultTimeout, minTimeout, maxTimeout = 600, 60, 1200
)

// Barrier is a pod's request for FrameworkController's barrier.
type Barrier struct {
	// Path is that of the init container.
	Path           string
	TimeoutSeconds int
}

// barrier takes the init container that runs FrameworkController's barrier out of
// the pod, since Substorm's own stands in for it. It goes before all other checks of containers.
func (c *converter) barrier() {
	i := slices.IndexFunc(c.all, (*member).isBarrier)
	if i < 0 {
		return
	}
	m := c.all[i]
	c.all = slices.Delete(c.all, i, i+1)
	switch again := slices.IndexFunc(c.all, (*member).isBarrier); {
	case c.opts.Injector == nil:
		c.failf(m.path, "the frameworkbarrier init container works only in a Framework; remove it")
		return
	case again >= 0:
		c.failf(c.all[again].path, "is a second frameworkbarrier; a task passes the barrier once, so remove it")
	case len(m.Command)+len(m.Args) > 0:
		c.failf(m.path, "cannot have a command or args, because Substorm's own barrier runs in its place; move them to another init container")
	case i > 0:
		c.warnf(m.path, "is passed before the init containers that precede it have run, so it does not wait for those of other tasks")
	}
	c.Barrier, c.Origins["roster"] = &Barrier{m.path, c.barrierTimeout(m)}, m.path
	c.placeInjector(m)
}

func (m *member) isBarrier() bool {
	const name = "frameworkbarrier"
	repository, _, _ := strings.Cut(path.Base(m.Image), "@")
	repository, _, _ = strings.Cut(repository, ":")
	return m.init && (repository == name || m.Name == name && len(m.Command) == 0)
}

func (c *converter) barrierTimeout(m *member) int {
	timeout := defaultTimeout
	for i, v := range m.Env {
		switch field := yamldoc.Index(m.path+".env", i); {
		case v.Name == intervalVariable: // A task is told when its gang is whole.
		case v.Name != timeoutVariable:
			c.warnf(field, "is ignored: Substorm's own barrier runs in this container's place")
		case v.Value != "" || v.ValueFrom != nil:
			if timeout, _ = strconv.Atoi(v.Value); timeout < minTimeout || timeout > maxTimeout {
				c.failf(field, "needs a value from %d to %d, not %s; for another, set spec.barrier.timeoutSeconds", minTimeout, maxTimeout, yamldoc.Quote(v.Value))
			}
		}
	}
	return timeout
}

// placeInjector has the barrier's two files put in the volume that m mounts for them.
func (c *converter) placeInjector(m *member) {
	for i, mt := range m.VolumeMounts {
		field := yamldoc.Index(m.path+".volumeMounts", i)
		rest, within := strings.CutPrefix(barrierDir+"/", path.Clean(mt.MountPath)+"/")
		if !within || c.barrierDir != "" {
			c.warnf(field, "is ignored: Substorm's own barrier runs in this container's place")
			continue
		}
		switch {
		case !slices.ContainsFunc(c.Spec.Volumes, func(v volumeSpec) bool { return v.Name == mt.Name }):
			c.failf(field+".name", "there is no volume %s", yamldoc.Quote(mt.Name))
		case mt.SubPathExpr != "" || strings.Contains(mt.SubPath, "{{FC_"):
			c.failf(field, "cannot depend on a variable, because the barrier's files have fixed paths; use a plain subPath")
		}
		c.checkSubPath(field+".subPath", c.literal(field+".subPath", mt.SubPath))
		c.barrierDir, c.barrierVolume = path.Join(sandboxDir(mt.Name), mt.SubPath, rest), mt.Name
	}
	if c.barrierDir == "" || c.failed() {
		return
	}
	files := map[string]string{c.barrierDir + "/injector.sh": string(c.bounded(m.path, text(roster.Escape(c.opts.Injector()))))}
	maps.Copy(files, c.task.Roster.Files)
	c.task.Roster.Files = files
	c.directories = append(c.directories, reference("SUBSTORM_SANDBOX")+text("/"+c.barrierDir))
}
