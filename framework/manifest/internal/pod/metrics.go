package pod

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
)

// MetricsFile is where a container's metrics file has gone.
type MetricsFile struct {
	// Path is relative to the sandbox. It is empty if the file is elsewhere, or its place is not known before the task runs.
	Path string
	// Mounted says that a mount leads there, and Named that the container's own text does.
	Mounted, Named bool
}

const (
	// metricsVolume is a name that no volume can have in Kubernetes.
	metricsVolume = "_metrics"
	// MetricsDir is the directory in the sandbox that stands for that of a metrics file.
	MetricsDir = "volumes/" + metricsVolume
)

func (mt *mount) holds(file string) bool { return strings.HasPrefix(file+"/", mt.MountPath+"/") }

// mountMetrics gives the container a volume for the metrics file, unless it has one there. As under Katib, a real
// mount is only for the container that reports, since it hides what the image or another volume has in that directory.
func (c *converter) mountMetrics(m *member) {
	file := c.opts.MetricsFile
	switch {
	case file == "":
	case m.contained && m.Name != cmp.Or(c.opts.MetricsContainer, c.mains()[0].Name):
	case slices.ContainsFunc(m.mounts, func(mt mount) bool {
		return mt.MountPath == path.Dir(file) || mt.holds(file) && mt.volume.isEmptyDir()
	}):
	default:
		v := &volume{volumeSpec: volumeSpec{Name: metricsVolume}, source: source{whole: spec.Volume{SandboxPath: MetricsDir}}}
		m.mounts = append(m.mounts, mount{volumeMount: volumeMount{Name: v.Name, MountPath: path.Dir(file)}, path: m.path, volume: v, implied: true})
	}
	if mt := m.metricsMount(file); mt != nil {
		mt.volume.inSandbox = true
	}
}

// metricsMount returns the innermost of the mounts that hold the file, or nil.
func (m *member) metricsMount(file string) (found *mount) {
	for i := range m.mounts {
		if mt := &m.mounts[i]; mt.holds(file) && (found == nil || len(mt.MountPath) > len(found.MountPath)) {
			found = mt
		}
	}
	return found
}

func (c *converter) placeMetrics(m *member) {
	mt := m.metricsMount(c.opts.MetricsFile)
	if mt == nil {
		return
	}
	placed := MetricsFile{Mounted: m.contained, Named: mt.used}
	if mt.volume.isEmptyDir() && !mt.sub.hasReferences() {
		placed.Path = path.Join(sandboxDir(mt.Name), string(mt.sub), strings.TrimPrefix(c.opts.MetricsFile, mt.MountPath))
		if !m.contained || path.Dir(c.opts.MetricsFile) != mt.MountPath {
			c.directories = append(c.directories, reference("SUBSTORM_SANDBOX")+"/"+text(path.Dir(placed.Path)))
		}
	}
	if c.MetricsFiles == nil {
		c.MetricsFiles = map[string]MetricsFile{}
	}
	c.MetricsFiles[m.Name] = placed
}
