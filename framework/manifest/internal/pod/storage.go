package pod

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// Storage says where to find the objects that a pod names.
type Storage struct {
	Namespace string
	// VolumeRoot, the values of Volumes and SecretRoot are paths on the agents.
	VolumeRoot string
	Volumes    map[string]string
	SecretRoot string
	// ConfigMaps are those of the file, by name.
	ConfigMaps map[string]spec.ConfigMap
}

var (
	// Neither of these can lead out of a directory.
	objectName = regexp.MustCompile(`^\w[\w.-]{0,252}$`)
	keyName    = regexp.MustCompile(`^\.?[\w-][\w.-]{0,252}$`)

	ownPlaceholder = regexp.MustCompile(`\{\{FC_(?:FRAMEWORK_NAMESPACE|FRAMEWORK_NAME|TASKROLE_NAME|TASK_INDEX|CONFIGMAP_NAME|POD_NAME)\}\}`)
)

const keyRule = "must be letters, digits, underscores, dots and hyphens, and not start with two dots"

func (c *converter) checkName(field, name string) {
	if name == "" {
		c.failf(field, "is missing")
	} else if !objectName.MatchString(ownPlaceholder.ReplaceAllString(name, "x")) {
		c.failf(field, "%s must be letters, digits, dots and hyphens, and start with a letter or digit", yamldoc.Quote(name))
	}
}

func (c *converter) checkKey(field, key string) {
	if key == "" {
		c.failf(field, "is missing")
	} else if !keyName.MatchString(ownPlaceholder.ReplaceAllString(key, "x")) {
		c.failf(field, "%s %s", yamldoc.Quote(key), keyRule)
	}
}

// volumePath returns where the agents have a claim or an export: as the first of the
// aliases, or else its name, is mapped, or else under the root.
func (c *converter) volumePath(field, what, name string, aliases ...string) string {
	s := &c.opts.Storage
	for _, key := range append(aliases, s.Namespace+"/"+name, name) {
		if dir, ok := s.Volumes[key]; ok {
			return dir
		}
	}
	if s.VolumeRoot == "" {
		c.failf(field, "say where the agents have %s: give --volume %s=PATH, or --volume-root DIR for DIR/%s/%[2]s", what, name, s.Namespace)
	}
	return path.Join(s.VolumeRoot, s.Namespace, name)
}

// keyed is a Secret or a ConfigMap. With neither dir nor files, it is optional and absent.
type keyed struct {
	// title is such as "the Secret tls".
	title string
	// dir is where the agents have its keys.
	dir string
	// files has the keys of a ConfigMap of the file, and data those of them that can be variables.
	files map[string][]byte
	data  map[string]string
}

const kindSecret, kindConfigMap = "Secret", "ConfigMap"

// findKeyed looks up the object whose name is written at field.
func (c *converter) findKeyed(field, kind, name string, optional bool) keyed {
	c.checkName(field, name)
	s, k := &c.opts.Storage, keyed{title: "the " + kind + " " + name}
	if m, ok := s.ConfigMaps[name]; ok && kind == kindConfigMap {
		var fault *spec.FieldError
		if k.files, fault = ConfigMapFiles(m); fault != nil {
			c.failf(field, "%s is not valid: %v", k.title, fault)
		}
		k.data = m.Data
		return k
	}
	if s.SecretRoot != "" {
		k.dir = path.Join(s.SecretRoot, s.Namespace, name)
		return k
	}
	advice := fmt.Sprintf("give --secret-root DIR, and put its keys in DIR/%s/%s/ on the agents", s.Namespace, name)
	if kind == kindConfigMap {
		advice = fmt.Sprintf("add it to this file in the namespace %s, or %s", s.Namespace, advice)
	}
	if optional {
		c.warnf(field, "%s is optional, and is taken to be absent; to use it, %s", k.title, advice)
	} else {
		c.failf(field, "%s cannot be found: %s", k.title, advice)
	}
	return k
}

// ConfigMapFiles returns the content of each of a ConfigMap's keys.
func ConfigMapFiles(m spec.ConfigMap) (map[string][]byte, *spec.FieldError) {
	files := map[string][]byte{}
	var first *spec.FieldError
	require := func(ok bool, list, key, message string) {
		if !ok {
			first = cmp.Or(first, &spec.FieldError{Field: yamldoc.Field(list, key), Message: message})
		}
	}
	for _, key := range sortedKeys(m.Data) {
		require(keyName.MatchString(key), "data", key, "a key "+keyRule)
		files[key] = []byte(m.Data[key])
	}
	for _, key := range sortedKeys(m.BinaryData) {
		content, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(m.BinaryData[key]), ""))
		require(keyName.MatchString(key), "binaryData", key, "a key "+keyRule)
		require(files[key] == nil, "binaryData", key, "duplicate key: data has it too")
		require(err == nil, "binaryData", key, "must be base64")
		files[key] = content
	}
	return files, first
}

// addFile has a ConfigMap's content placed in the sandbox.
func (c *converter) addFile(field string, file spec.File) {
	c.count(field, len(file.Content))
	c.Files = append(c.Files, File{file, field})
}
