package pod

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// source is what a volume holds.
type source struct {
	// whole is the volume where it is one directory or file. It has no MountPath.
	whole spec.Volume
	// parts otherwise are its files, each with its path in the volume as MountPath.
	parts []spec.Volume
	// keys says that the volume shows those of Secrets or ConfigMaps, so that a subPath cannot make a new directory.
	keys bool
}

// sandboxDir is where a volume is kept if it is in the sandbox.
func sandboxDir(name string) string { return "volumes/" + name }

func (v *volume) isEmptyDir() bool { return v.kind == "" || v.kind == "emptyDir" }
func (v *volume) inMemory() bool   { return v.EmptyDir != nil && v.EmptyDir.Medium == "Memory" }

// resolve works out the source of a volume that is mounted.
func (c *converter) resolve(v *volume) {
	field := yamldoc.Field(v.path, v.kind)
	switch {
	case v.isEmptyDir():
		v.whole = c.emptyDir(v)
	case v.HostPath != nil:
		v.whole = c.hostPath(field, v.HostPath.Path, v.HostPath.Type)
	case v.Claim != nil:
		name := v.Claim.ClaimName
		c.checkName(field+".claimName", name)
		v.whole = spec.Volume{HostPath: c.volumePath(field, "the claim "+name, name), ReadOnly: v.Claim.ReadOnly}
	case v.NFS != nil:
		export := v.NFS.Server + ":" + v.NFS.Path
		v.whole = spec.Volume{HostPath: c.volumePath(field, "the export "+export, v.Name, export), ReadOnly: v.NFS.ReadOnly}
	case slices.Contains(driverVolumes, v.kind):
		v.whole = spec.Volume{HostPath: c.volumePath(field, "the "+v.kind+" volume "+v.Name, v.Name)}
		if yamldoc.Decode(decoder, c.root.Get(field+".readOnly"), field, &v.whole.ReadOnly) != nil {
			c.failf(field+".readOnly", "must be true or false")
		}
	case v.ConfigMap != nil:
		c.project(v, v.ConfigMap.defaultMode, projected{field, kindConfigMap, "name", v.ConfigMap.projection})
	case v.Secret != nil:
		p := projection{Name: v.Secret.SecretName, selection: v.Secret.selection}
		c.project(v, v.Secret.defaultMode, projected{field, kindSecret, "secretName", p})
	case v.Projected != nil:
		c.project(v, v.Projected.defaultMode, c.projections(v, field)...)
	}
}

func (c *converter) emptyDir(v *volume) spec.Volume {
	onDisk, field := spec.Volume{SandboxPath: sandboxDir(v.Name)}, v.path+".emptyDir"
	if v.EmptyDir == nil {
		c.warnf(v.path, "%s has no source, so it is an empty directory, as in Kubernetes", v.Name)
		return onDisk
	}
	if v.EmptyDir.Mode != "" {
		c.ignore(field + ".mode")
	}
	memory := v.inMemory() && !v.inSandbox
	switch {
	case memory || v.EmptyDir.Medium == "":
	case v.inMemory():
		c.warnf(field+".medium", "is ignored: the volume is also used outside a container, so it is in the sandbox, on the agent's disk")
	default:
		c.warnf(field+".medium", "is ignored: the sandbox is on the agent's disk")
	}
	switch {
	case v.EmptyDir.SizeLimit == "":
	case memory:
		c.warnf(field+".sizeLimit", "is ignored: what the volume holds counts towards the task's memory")
	default:
		c.warnf(field+".sizeLimit", "is ignored: the sandbox as a whole is limited by ephemeral-storage")
	}
	if memory {
		return spec.Volume{Memory: v.Name}
	}
	return onDisk
}

// hostPathTests has, for each type of hostPath, the option of test(1) that it must pass.
var hostPathTests = map[string]string{
	"Directory": "-d", "File": "-f", "FileOrCreate": "-f", "Socket": "-S", "CharDevice": "-c", "BlockDevice": "-b",
}

func (c *converter) hostPath(field, written, kind string) spec.Volume {
	name := c.literal(field+".path", path.Clean(written))
	if !path.IsAbs(written) || slices.Contains(strings.Split(written, "/"), "..") {
		c.failf(field+".path", "must be an absolute path without .., not %s", yamldoc.Quote(written))
	}
	switch test, typed := hostPathTests[kind]; {
	case typed && c.opts.Runtime == spec.RuntimeMesos:
		c.warnf(field+".type", "is ignored: under the mesos container runtime no process sees the agent's files, so the path must exist, as whatever it is")
	case typed:
		c.typedPaths = append(c.typedPaths, typedPath{name, kind, test})
	case kind != "" && kind != "DirectoryOrCreate":
		c.failf(field+".type", "must be DirectoryOrCreate, %s or empty, not %s", strings.Join(sortedKeys(hostPathTests), ", "), yamldoc.Quote(kind))
	}
	return spec.Volume{HostPath: string(name), Create: kind == "DirectoryOrCreate"}
}

// projected is a Secret or ConfigMap that a volume shows, as it is written at field.
type projected struct {
	field, kind, nameField string
	projection
}

func (c *converter) projections(v *volume, field string) (all []projected) {
	for i, s := range v.Projected.Sources {
		switch at := yamldoc.Index(field+".sources", i); {
		case c.countKeys(at) > 1:
			c.failf(at, "names more than one source; give each an item of its own")
		case s.ConfigMap != nil:
			all = append(all, projected{at + ".configMap", kindConfigMap, "name", *s.ConfigMap})
		case s.Secret != nil:
			all = append(all, projected{at + ".secret", kindSecret, "name", *s.Secret})
		default:
			c.failf(at, "must be one configMap or one secret; other sources are not supported, since %s", noAPI)
		}
	}
	return all
}

// project fills a volume with the keys of Secrets and ConfigMaps. Those of the file
// go into the sandbox, and the others are mounted from where the agents have them.
func (c *converter) project(v *volume, byDefault defaultMode, all ...projected) {
	v.keys = true
	if byDefault.DefaultUser != "" {
		c.ignore(yamldoc.Field(v.path, v.kind) + ".defaultUser")
	}
	modeField, taken := yamldoc.Field(v.path, v.kind)+".defaultMode", map[string]bool{}
	for _, p := range all {
		k := c.findKeyed(p.field+"."+p.nameField, p.kind, p.Name, p.Optional)
		if k.dir != "" && len(p.Items) == 0 {
			if len(all) > 1 {
				c.failf(p.field+".items", "is needed beside other sources, because only the agents know the keys of %s", k.title)
			}
			c.executable(modeField, byDefault.DefaultMode, k) // for its warning
			v.whole = spec.Volume{HostPath: k.dir, Optional: p.Optional, ReadOnly: true}
			return
		}
		for i, item := range p.items(k) {
			field, mode := p.field, modeField
			if len(p.Items) > 0 {
				field = yamldoc.Index(p.field+".items", i)
			}
			if c.checkItem(field, item); c.failed() {
				return
			}
			if item.Mode != "" {
				mode = field + ".mode"
			}
			part := spec.Volume{MountPath: path.Clean(item.Path), ReadOnly: true}
			executable := c.executable(mode, cmp.Or(item.Mode, byDefault.DefaultMode), k)
			switch content := c.content(field, k, item.Key); {
			case taken[part.MountPath]:
				c.failf(field, "duplicate path %s in the volume", yamldoc.Quote(part.MountPath))
			case k.dir != "":
				part.HostPath, part.Optional = path.Join(k.dir, item.Key), p.Optional
			case content != nil:
				part.SandboxPath = path.Join(sandboxDir(v.Name), part.MountPath)
				c.addFile(field, spec.File{Path: part.SandboxPath, Executable: executable, Content: content})
			case p.Optional:
				continue
			default:
				c.failf(field+".key", "%s has no key %s", k.title, yamldoc.Quote(item.Key))
			}
			if v.parts, taken[part.MountPath] = append(v.parts, part), true; len(v.parts) > spec.MaxFiles {
				c.failf(field, "brings the volume past the limit of %d files", spec.MaxFiles)
			}
		}
	}
	if !slices.ContainsFunc(v.parts, func(part spec.Volume) bool { return part.HostPath != "" }) {
		v.whole = spec.Volume{SandboxPath: sandboxDir(v.Name), ReadOnly: true}
	}
}

// items returns those that are written, or else one for each key.
func (p *projected) items(k keyed) []keyItem {
	if len(p.Items) > 0 {
		return p.Items
	}
	var all []keyItem
	for _, key := range slices.Concat(sortedKeys(k.Data), sortedKeys(k.BinaryData)) {
		all = append(all, keyItem{Key: key, Path: key})
	}
	return all
}

func (c *converter) checkItem(field string, item keyItem) {
	c.checkKey(field+".key", item.Key)
	if item.User != "" {
		c.ignore(field + ".user")
	}
	if name := path.Clean(string(c.literal(field+".path", item.Path))); name == "." || !fs.ValidPath(name) {
		c.failf(field+".path", "must be a relative path that stays within the volume")
	}
}

// executable returns the one thing that a file in a sandbox keeps of its mode.
func (c *converter) executable(field, written string, k keyed) bool {
	const byDefault = 0o644
	mode, err := strconv.ParseUint(cmp.Or(written, fmt.Sprint(byDefault)), 0, 9)
	switch {
	case err != nil:
		c.failf(field, "must be from 0 to 0777 in octal, which is 511 in decimal, not %s", yamldoc.Quote(written))
	case k.dir != "" && mode != byDefault:
		c.warnOnce(field, "is ignored: the keys of %s keep the modes that they have on the agents", k.title)
	case k.inFile && mode&0o044 != 0o044:
		c.warnOnce(field, "keeps only its permission to execute: a ConfigMap's files are in the sandbox, which anyone can read")
	}
	return mode&0o111 != 0
}
