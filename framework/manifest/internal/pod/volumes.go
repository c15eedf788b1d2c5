package pod

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/lazy"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// volume is one of the pod's, with what has been worked out about it.
type volume struct {
	volumeSpec
	source
	// kind is the key of its source, such as hostPath, or empty.
	path, kind string
	// named says that a container has a mount of it, and needed that one of those is not the agent's own /dev/shm.
	named, needed bool
	// inSandbox says that it is used from outside a container.
	inSandbox bool
}

// mount is a volume as one container sees it.
type mount struct {
	volumeMount
	path   string
	volume *volume
	// sub is SubPath, or SubPathExpr as far as it can be expanded.
	sub text
	// target is the directory in the sandbox that stands in for MountPath outside a container.
	target text
	used   bool
	// implied marks the mount for the metrics file, which the template does not have.
	implied bool
}

// mounted is a Volume whose SubPath is still sub, and the path in the document that it was made from.
type mounted struct {
	spec.Volume
	sub    text
	origin string
}

const (
	maxMounts    = 100
	sharedMemory = "/dev/shm"
)

var volumeName = lazy.Regexp(`^\w[\w.-]{0,62}$`)

// listVolumes settles who mounts which volume, and what each holds.
func (c *converter) listVolumes() {
	var all []*volume
	byName := map[string]*volume{}
	for i, written := range c.Spec.Volumes {
		v := &volume{volumeSpec: written, path: yamldoc.Index(c.path+".volumes", i)}
		if byName[v.Name] != nil {
			c.failf(v.path+".name", "duplicate volume %q", v.Name)
		}
		if !volumeName().MatchString(v.Name) {
			c.failf(v.path+".name", "%s must be at most 63 letters, digits and hyphens", yamldoc.Quote(v.Name))
			return
		}
		c.findKind(v)
		all, byName[v.Name] = append(all, v), v
	}
	if v := byName[c.barrierVolume]; v != nil {
		if v.inSandbox = true; !v.isEmptyDir() {
			c.failf(v.path, "must be an emptyDir, because each task's barrier puts its files there")
		}
	}
	for _, m := range c.all {
		c.listMounts(m, byName)
	}
	for _, m := range c.all {
		m.mounts = slices.DeleteFunc(m.mounts, func(mt mount) bool { return c.leftToAgent(m, &mt) })
		c.checkMounts(m)
		c.mountMetrics(m)
	}
	for _, v := range all {
		if !v.named {
			c.warnf(v.path, "is ignored: no container mounts %s", v.Name)
		} else if v.needed && !c.failed() {
			c.resolve(v)
		}
	}
}

func (c *converter) findKind(v *volume) {
	for _, entry := range c.root.Get(v.path).Entries {
		switch {
		case entry.Key == "name" || entry.Value.Kind == yamldoc.Null:
		case v.kind != "":
			c.failf(yamldoc.Field(v.path, entry.Key), "cannot be combined with %s: a volume has one source", v.kind)
		default:
			v.kind = entry.Key
		}
	}
}

func (c *converter) listMounts(m *member, volumes map[string]*volume) {
	if len(m.VolumeMounts) > maxMounts {
		c.failf(m.path+".volumeMounts", "has %d mounts; the limit is %d", len(m.VolumeMounts), maxMounts)
		return
	}
	for i, written := range m.VolumeMounts {
		mt := mount{volumeMount: written, path: yamldoc.Index(m.path+".volumeMounts", i), volume: volumes[written.Name]}
		mt.MountPath = path.Clean(string(c.literal(mt.path+".mountPath", mt.MountPath)))
		c.applyFates(mt.path, mountFields)
		if propagation := c.root.Get(mt.path + ".mountPropagation"); propagation != nil && propagation.Text == "Bidirectional" {
			c.refusef(mt.path+".mountPropagation", "cannot be Bidirectional: what a container mounts is seen by nobody else; mount it on every agent, and write a hostPath")
		}
		switch {
		case mt.volume == nil:
			c.failf(mt.path+".name", "there is no volume %s", yamldoc.Quote(mt.Name))
		case !path.IsAbs(mt.MountPath) || mt.MountPath == "/":
			c.failf(mt.path+".mountPath", "must be an absolute path below /, not %s", yamldoc.Quote(written.MountPath))
		case slices.ContainsFunc(m.mounts, func(other mount) bool { return other.MountPath == mt.MountPath }):
			c.failf(mt.path+".mountPath", "duplicate mount path %s", mt.MountPath)
		case mt.SubPath != "" && mt.SubPathExpr != "":
			c.failf(mt.path+".subPathExpr", "cannot be combined with subPath")
		default:
			mt.volume.named, mt.volume.needed = true, mt.volume.needed || !mt.isSharedMemory()
			m.mounts = append(m.mounts, mt)
		}
	}
}

// isSharedMemory reports whether the mount is the usual way to ask for a /dev/shm that is large enough.
func (mt *mount) isSharedMemory() bool {
	host := mt.volume.HostPath
	return mt.MountPath == sharedMemory &&
		(mt.volume.isEmptyDir() || host != nil && path.Clean(host.Path) == sharedMemory && mt.SubPath+mt.SubPathExpr == "")
}

// leftToAgent reports whether the agent's own /dev/shm stands in for a mount.
func (c *converter) leftToAgent(m *member, mt *mount) bool {
	v := mt.volume
	switch {
	case !mt.isSharedMemory():
		return false
	case v.HostPath != nil:
	case v.needed && m.contained: // its files are to be seen at another path too
		return false
	case v.needed || !v.inMemory():
		c.warnf(mt.path, "is ignored: the task sees the /dev/shm that its agent provides")
	}
	return true
}

// checkMounts refuses what the container cannot have.
func (c *converter) checkMounts(m *member) {
	for _, mt := range m.mounts {
		v := mt.volume
		v.inSandbox = v.inSandbox || !m.contained
		switch {
		case otherVolumes[v.kind] != "":
			c.failf(yamldoc.Field(v.path, v.kind), "is not supported: %s", otherVolumes[v.kind])
		case m.image != "" || v.isEmptyDir():
		case m.Image != "" || c.opts.IgnoreImages && c.task.Image != "":
			c.failf(mt.path, "needs a container, and with Options.IgnoreImages there is none: only an emptyDir works without one, and the source of %s is %s", v.Name, v.kind)
		default:
			c.failf(mt.path, "needs a container, and %s has no image: only an emptyDir works without one, and the source of %s is %s", m.Name, v.Name, v.kind)
		}
	}
}

// mountVolumes gives each container its mounts, once its variables are known.
func (c *converter) mountVolumes() {
	for _, m := range c.all {
		// A mount comes after those that it lies within.
		slices.SortStableFunc(m.mounts, func(a, b mount) int { return strings.Count(a.MountPath, "/") - strings.Count(b.MountPath, "/") })
		var moved []mount
		for i := range m.mounts {
			mt := &m.mounts[i]
			field := mt.path + ".subPath"
			if mt.sub = c.literal(field, mt.SubPath); mt.SubPathExpr != "" {
				field += "Expr"
				mt.sub = c.expand(m, field, mt.SubPathExpr)
			}
			switch mt.sub = c.checkSubPath(field, mt.sub); {
			case c.failed():
				return
			case m.contained || !mt.volume.isEmptyDir():
				c.attach(m, mt, field)
			default:
				moved = append(moved, *mt)
			}
		}
		if !m.contained {
			m.mounts = moved
			c.moveMounts(m)
		}
		c.makeMountPoints(m)
		c.placeMetrics(m)
	}
}

// makeMountPoints gives each mount within a ConfigMap's a directory to be mounted on, as Kubernetes does. A runtime cannot make one in what is read-only.
func (c *converter) makeMountPoints(m *member) {
	for i, inner := range m.mounts {
		for _, outer := range slices.Backward(m.mounts[:i]) {
			within, nested := strings.CutPrefix(inner.MountPath, outer.MountPath+"/")
			if !nested {
				continue
			}
			s, name := &outer.volume.source, path.Join(string(outer.sub), within)
			isKey := slices.ContainsFunc(s.parts, func(part spec.Volume) bool { return part.MountPath == name })
			if s.keys && s.whole.SandboxPath != "" && !isKey && !outer.sub.hasReferences() {
				c.directories = append(c.directories, reference("SUBSTORM_SANDBOX")+text(path.Join("/", s.whole.SandboxPath, name)))
			}
			break
		}
	}
}

// checkSubPath returns a subPath in its shortest form, which is empty for the whole volume.
func (c *converter) checkSubPath(field string, sub text) text {
	clean := path.Clean(string(sub))
	if !fs.ValidPath(clean) {
		c.failf(field, "must be a relative path that stays within the volume")
	}
	if clean == "." {
		return ""
	}
	return text(clean)
}

// attach mounts a volume, or those of its files that the subPath, written at field, takes in.
func (c *converter) attach(m *member, mt *mount, field string) {
	s, sub := &mt.volume.source, string(mt.sub)
	add := func(v spec.Volume, at string, sub text) {
		v.MountPath, v.ReadOnly = path.Join(mt.MountPath, at), v.ReadOnly || mt.ReadOnly
		m.volumes = append(m.volumes, mounted{v, sub, mt.path})
	}
	selected := slices.DeleteFunc(slices.Clone(s.parts), func(part spec.Volume) bool {
		return sub != "" && !strings.HasPrefix(part.MountPath+"/", sub+"/")
	})
	switch whole := s.whole; {
	case !s.keys || whole.SandboxPath != "" && (sub == "" || len(selected) > 0 || mt.sub.hasReferences() || ownPlaceholder().MatchString(sub)):
		add(whole, "", mt.sub)
	case mt.sub.hasReferences():
		c.failf(field, "cannot choose by a variable among keys that are on the agents; mount them all, or use a placeholder such as {{FC_TASK_INDEX}}")
	case whole.HostPath != "":
		// As a SubPath, a key that is missing would be made as a directory.
		whole.HostPath = path.Join(whole.HostPath, sub)
		add(whole, "", "")
	case len(selected) == 0:
		c.warnf(field, "the volume %s has no file %s, so this is an empty directory, as in Kubernetes", mt.Name, yamldoc.Quote(sub))
		add(spec.Volume{SandboxPath: sandboxDir(mt.Name), ReadOnly: true}, "", mt.sub)
	default:
		for _, part := range selected {
			add(part, strings.TrimPrefix(part.MountPath, sub), "")
		}
		if len(m.volumes) > 2*maxMounts {
			c.failf(mt.path, "brings the container past the limit of %d mounts, since each of the volume's items is one", 2*maxMounts)
		}
	}
}
