package translate

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
)

// memoryDir is bash for the directory of a task's volumes in memory. A task's id ends in a UUID.
const memoryDir = `"/dev/shm/substorm-$UID-${_id: -36}"`

func (p *process) hasImage() bool { return p.image != "" }

func (t *translation) usesMemory() bool {
	inMemory := func(v spec.Volume) bool { return v.Memory != "" }
	return slices.ContainsFunc(t.processes, func(p *process) bool {
		return p.hasImage() && (slices.ContainsFunc(p.Volumes, inMemory) || slices.ContainsFunc(t.task.Volumes, inMemory))
	})
}

// mayUse reports whether the task's containers may run under a runtime.
func (t *translation) mayUse(runtime spec.ContainerRuntime) bool {
	return t.runtime == runtime || t.runtime == spec.RuntimeAuto
}

// writeSite gives the scripts the operator's variables, and the user's places on the agent.
func (w *wrapper) writeSite() {
	env := w.site.RuntimeEnv
	w.WriteString("_site=(")
	for _, name := range slices.Sorted(maps.Keys(env)) {
		w.WriteString(" " + quote(name+"="+env[name]))
	}
	w.line(") _home=", quote(env["HOME"]), " _cache=", quote(env["XDG_CACHE_HOME"]))
	w.include("home.sh", "activity.sh")
}

func (w *wrapper) writeImageTools() {
	if w.runtime == spec.RuntimeAuto {
		w.line("_runtimes='apptainer podman docker'")
	} else {
		w.line("_runtimes=", string(w.runtime))
	}
	// Where nothing else waits for the image, it does no harm to learn late that it has been removed.
	if len(w.processes) == 1 && !w.hasBarrier() {
		w.line("_hasty=1")
	}
	w.include("image.sh")
	if w.mayUse(spec.RuntimeApptainer) {
		w.include("unpack.sh")
	}
}

func (w *wrapper) writeContainerTools() {
	r := w.task.Resources
	w.include("container.sh")
	if w.mayUse(spec.RuntimeApptainer) {
		w.include("apptainer.sh")
	}
	if w.runtime != spec.RuntimeApptainer {
		w.include("engine.sh")
		// Docker's containers belong to its daemon, so they do not inherit the task's limits.
		w.linef("_flags_docker=(--memory=%[1]dm --memory-swap=%[1]dm --cpu-shares=%d)", max(megabytes(r.Memory), 6), min(max(int(r.CPU*1024), 2), 1<<18))
	}
	if r.GPU == 0 {
		return
	}
	// Mesos decides which of the agent's GPUs a task can open.
	w.line("_flags_apptainer=(--nv) _flags_podman=(--device=nvidia.com/gpu=all)")
	if w.site.Embedded {
		w.line("_flags_docker+=(--gpus=all)")
	} else {
		w.line(`_no_docker='Docker cannot keep a container to the GPUs of its task; use Apptainer or Podman'`)
	}
}

// writePulls gets every image of the task, so that no process waits for one later.
// The process's own comes last, because _obtain leaves behind where it found it.
func (w *wrapper) writePulls() {
	done := []string{w.obtain(w.p)}
	for _, p := range w.processes {
		if call := w.obtain(p); p.hasImage() && !slices.Contains(done, call) {
			w.line(call)
			done = append(done, call)
		}
	}
	if w.p.hasImage() {
		w.line(w.obtain(w.p))
	}
}

// obtain returns the call of scripts/image.sh that finds or pulls a process's image.
func (t *translation) obtain(p *process) string {
	source := fullName(p.image)
	call := "_obtain " + quote(p.image) + " " + quote(source) + " " + digest([]byte(source))[:32]
	switch policy := t.pullPolicy(p); {
	case policy == spec.PullNever:
		return call + " never"
	case policy == spec.PullAlways && !strings.Contains(source, "@"): // A digest cannot move.
		work := cmp.Or(t.framework.Metadata.Owner, t.framework.Metadata.UID)
		return call + " " + digest([]byte(work))[:16]
	}
	return call
}

func (t *translation) pullPolicy(p *process) spec.PullPolicy {
	return cmp.Or(p.ImagePullPolicy, t.task.ImagePullPolicy, spec.PullIfNotPresent)
}

// fullName returns an image's reference as every runtime takes it: with its registry, and with
// either a tag or a digest. A short name means what it does to Docker and Kubernetes.
func fullName(image string) string {
	name, sum, pinned := strings.Cut(image, "@")
	tag := ":latest"
	if colon := strings.LastIndexByte(name, ':'); colon > strings.LastIndexByte(name, '/') {
		name, tag = name[:colon], name[colon:]
	}
	if pinned {
		tag = "@" + sum
	}
	switch host, _, nested := strings.Cut(name, "/"); {
	case !nested:
		name = "docker.io/library/" + name
	case !strings.ContainsAny(host, ".:") && host != "localhost":
		name = "docker.io/" + name
	}
	return name + tag
}

// mount is a volume with its path in the spec.
type mount struct {
	spec.Volume
	at string
	// own is set for a volume of the process and not of the task.
	own bool
}

// mounts returns a process's volumes, each after any that it lies in.
func (t *translation) mounts(p *process) []mount {
	byPath := map[string]mount{}
	for i, v := range t.task.Volumes {
		byPath[path.Clean(v.MountPath)] = mount{v, item(t.at+".volumes", i), false}
	}
	for i, v := range p.Volumes {
		byPath[path.Clean(v.MountPath)] = mount{v, item(p.at+".volumes", i), true}
	}
	var list []mount
	for _, target := range slices.Sorted(maps.Keys(byPath)) {
		list = append(list, byPath[target])
	}
	return list
}

func (w *wrapper) writeVolumes() {
	mounts := w.mounts(w.p)
	if len(mounts) > 0 {
		w.include("volume.sh")
	}
	for _, m := range mounts {
		text := func(field, value string, holder holders) string { return w.use(m.at+field, w.word(value, holder)) }
		var source string
		missing := "make"
		switch {
		case m.Memory != "":
			source = `"$_memory"/` + m.Memory
		case m.SandboxPath != "":
			source = `"$PWD"/` + text(".sandboxPath", m.SandboxPath, nil)
		default:
			if source = text(".hostPath", m.HostPath, nil); m.Optional {
				missing = "skip"
			} else if !m.Create {
				missing = "fail"
			}
		}
		var holder holders
		if m.own {
			holder = w.expansion()
		}
		w.line("_volume ", source, " ", text(".subPath", m.SubPath, holder), " ", text(".mountPath", path.Clean(m.MountPath), nil), " ", flag(m.ReadOnly), " ", missing)
	}
}
