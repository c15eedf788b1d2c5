package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/manifest/internal/pod"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/lazy"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// checkPaths refuses a path on the agents that would depend on a task's directory.
func (o *Options) checkPaths() error {
	paths := map[string]string{"the volume root": cmp.Or(o.VolumeRoot, "/"), "the secret root": cmp.Or(o.SecretRoot, "/")}
	for name, dir := range o.Volumes {
		paths["the volume "+name] = dir
	}
	for _, what := range slices.Sorted(maps.Keys(paths)) {
		if !path.IsAbs(paths[what]) {
			return fmt.Errorf("%s must be an absolute path on the agents, not %s", what, yamldoc.Quote(paths[what]))
		}
	}
	return nil
}

// isCore reports whether a document is one of Kubernetes's own, of this kind.
func isCore(root *yamldoc.Node, kind string) bool {
	return textAt(root, "apiVersion") == "v1" && textAt(root, "kind") == kind
}

// configMap reads a ConfigMap, for the pods of the file.
func (r *reader) configMap(d *Document) error {
	var m struct {
		spec.ConfigMap
		APIVersion string        `json:"apiVersion"`
		Kind       string        `json:"kind"`
		Metadata   *yamldoc.Node `json:"metadata"`
		Immutable  bool          `json:"immutable"`
	}
	var name, namespace string
	root := d.root.Without(func(key string) bool { return strings.HasPrefix(key, "x-") })
	if err := cmp.Or(yamldoc.Decode(yamldoc.Decoder{}, root, "", &m), decodeField(d, "metadata.name", &name), decodeField(d, "metadata.namespace", &namespace)); err != nil {
		return err
	}
	if err := pod.CheckConfigMap(m.ConfigMap); err != nil {
		return err
	}
	switch _, twice := r.configMaps[namespace][name]; {
	case name == "":
		return d.errorf("metadata.name", "is missing")
	case twice:
		return d.errorf("metadata.name", "duplicate ConfigMap %q", name)
	case r.configMaps[namespace] == nil:
		r.configMaps[namespace] = map[string]spec.ConfigMap{}
	}
	r.configMaps[namespace][name] = m.ConfigMap
	return nil
}

// configMapsOf returns the ConfigMaps that a namespace has. Those that name none go with every document.
func (r *reader) configMapsOf(namespace string) map[string]spec.ConfigMap {
	all := map[string]spec.ConfigMap{}
	maps.Copy(all, r.configMaps[""])
	maps.Copy(all, r.configMaps[namespace])
	return all
}

func (r *reader) storage(d *Document) pod.Storage {
	namespace := cmp.Or(textAt(d.root, "metadata.namespace"), r.opts.Namespace, spec.DefaultNamespace)
	return pod.Storage{
		Namespace: namespace, VolumeRoot: r.opts.VolumeRoot, Volumes: r.opts.Volumes, SecretRoot: r.opts.SecretRoot,
		ConfigMaps: r.configMapsOf(namespace),
	}
}

var configMapName = lazy.Regexp(`\.configMap(?:Ref|KeyRef)?\.name$`)

// keepStorage puts into an Experiment what its trials will need to find their volumes. A template with no pod needs nothing.
func (r *reader) keepStorage(d *Document, kept *spec.TrialDefaults) error {
	given := r.storage(d)
	var hasPod bool
	named := map[string]bool{}
	d.root.Get(trialSpecPath).Edit(func(path string, n *yamldoc.Node) *yamldoc.Node {
		hasPod = hasPod || strings.HasSuffix(path, ".spec.containers")
		if configMapName().MatchString(path) {
			named[n.Text] = true
		}
		return n
	})
	if !hasPod {
		return nil
	}
	byValue := slices.ContainsFunc(slices.Collect(maps.Keys(named)), func(name string) bool { return strings.Contains(name, placeholderStart) })
	maps.DeleteFunc(given.ConfigMaps, func(name string, _ spec.ConfigMap) bool { return !named[name] && !byValue })
	kept.VolumeRoot, kept.SecretRoot = cmp.Or(kept.VolumeRoot, given.VolumeRoot), cmp.Or(kept.SecretRoot, given.SecretRoot)
	kept.Volumes, kept.ConfigMaps = merged(given.Volumes, kept.Volumes), merged(given.ConfigMaps, kept.ConfigMaps)
	if err := (&Options{VolumeRoot: kept.VolumeRoot, Volumes: kept.Volumes, SecretRoot: kept.SecretRoot}).checkPaths(); err != nil {
		return d.errorf(templatePath+".defaults", "%v", err)
	}
	return nil
}

// merged returns own with the defaults that it lacks.
func merged[V any](defaults, own map[string]V) map[string]V {
	if len(defaults) == 0 {
		return own
	}
	all := maps.Clone(defaults)
	maps.Copy(all, own)
	return all
}
