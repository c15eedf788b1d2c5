package pod

import (
	"encoding/base64"
	"fmt"
	"path"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/lazy"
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
	objectName = lazy.Regexp(`^\w[\w.-]{0,252}$`)
	keyName    = lazy.Regexp(`^\.?[\w-][\w.-]{0,252}$`)

	ownPlaceholder = lazy.Regexp(`\{\{` + placeholderEnd)
)

const placeholderEnd = `FC_(?:FRAMEWORK_NAMESPACE|FRAMEWORK_NAME|TASKROLE_NAME|TASK_INDEX|CONFIGMAP_NAME|POD_NAME)\}\}`

const keyRule = "must be letters, digits, underscores, dots and hyphens, and not start with two dots"

func (c *converter) checkName(field, name string) {
	if name == "" {
		c.failf(field, "is missing")
	} else if !objectName().MatchString(ownPlaceholder().ReplaceAllString(name, "x")) {
		c.failf(field, "%s must be letters, digits, dots and hyphens, and start with a letter or digit", yamldoc.Quote(name))
	}
}

func (c *converter) checkKey(field, key string) {
	if key == "" {
		c.failf(field, "is missing")
	} else if !keyName().MatchString(ownPlaceholder().ReplaceAllString(key, "x")) {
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
		c.failf(field, "say where the agents have %s: give Options.Volumes %s=PATH, or Options.VolumeRoot DIR for DIR/%s/%[2]s", what, name, s.Namespace)
	}
	return path.Join(s.VolumeRoot, s.Namespace, name)
}

// keyed is a Secret or a ConfigMap. With neither dir nor inFile, it is optional and absent.
type keyed struct {
	// title is such as "the Secret tls".
	title string
	// dir is where the agents have its keys.
	dir string
	// inFile says that it is this ConfigMap of the file.
	inFile bool
	spec.ConfigMap
}

const kindSecret, kindConfigMap = "Secret", "ConfigMap"

// findKeyed looks up the object whose name is written at field.
func (c *converter) findKeyed(field, kind, name string, optional bool) keyed {
	c.checkName(field, name)
	s, k := &c.opts.Storage, keyed{title: "the " + kind + " " + name}
	if m, ok := s.ConfigMaps[name]; ok && kind == kindConfigMap {
		k.ConfigMap, k.inFile = m, true
		return k
	}
	if s.SecretRoot != "" {
		k.dir = path.Join(s.SecretRoot, s.Namespace, name)
		return k
	}
	advice := fmt.Sprintf("give Options.SecretRoot DIR, and put its keys in DIR/%s/%s/ on the agents", s.Namespace, name)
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

// CheckConfigMap returns the first thing wrong with a ConfigMap as a *spec.FieldError, or nil.
func CheckConfigMap(m spec.ConfigMap) error {
	for _, key := range sortedKeys(m.Data) {
		if !keyName().MatchString(key) {
			return &spec.FieldError{Field: yamldoc.Field("data", key), Message: "a key " + keyRule}
		}
	}
	for _, key := range sortedKeys(m.BinaryData) {
		fault := &spec.FieldError{Field: yamldoc.Field("binaryData", key)}
		_, twice := m.Data[key]
		switch _, err := decodeBinary(m.BinaryData[key]); {
		case !keyName().MatchString(key):
			fault.Message = "a key " + keyRule
		case twice:
			fault.Message = "duplicate key: data has it too"
		case err != nil:
			fault.Message = "must be base64"
		default:
			continue
		}
		return fault
	}
	return nil
}

func decodeBinary(text string) ([]byte, error) {
	return base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
}

// content returns what a ConfigMap of the file has under a key, or nil.
func (c *converter) content(field string, k keyed, key string) []byte {
	if text, ok := k.Data[key]; ok {
		return []byte(text)
	}
	text, ok := k.BinaryData[key]
	if !ok {
		return nil
	}
	content, err := decodeBinary(text)
	if err != nil {
		c.failf(field, "the key %s of %s must be base64", key, k.title)
	}
	return content
}

// addFile has a ConfigMap's content placed in the sandbox.
func (c *converter) addFile(field string, file spec.File) {
	c.count(field, len(file.Path)+len(file.Content))
	if c.Files = append(c.Files, File{file, field}); len(c.Files) > spec.MaxFiles {
		c.failf(field, "brings the task past the limit of %d files; put so large a ConfigMap under Options.SecretRoot", spec.MaxFiles)
	}
}
