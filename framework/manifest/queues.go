package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// configMapKey is the entry of a ConfigMap that holds the queues.
const configMapKey = "queues.yaml"

const maxPartitions = 100

// ErrQueueFile is the cause of the *Error with which Read refuses a file that is for ReadQueues.
var ErrQueueFile = errors.New("this is a queue file, not a spec; ReadQueuesFile reads it")

// embeddedQueues returns the path at which a document has queues as text, or "". Beside a ConfigMap, that can be the
// values of YuniKorn's Helm chart, in their present form or their earlier one, or those of a chart that includes it.
func embeddedQueues(root *yamldoc.Node) string {
	paths := []string{"data." + configMapKey}
	if root.Get("kind") == nil {
		const values = "yunikornDefaults." + configMapKey
		paths = append(paths, values, "yunikorn."+values, "configuration", "yunikorn.configuration")
	}
	if i := slices.IndexFunc(paths, func(path string) bool { return !root.Get(path).Empty() }); i >= 0 {
		return paths[i]
	}
	return ""
}

func holdsQueues(root *yamldoc.Node) bool {
	return embeddedQueues(root) != "" || root.Get("kind") == nil && root.Get("partitions") != nil
}

// ReadQueuesFile is ReadQueues for the file at path.
func ReadQueuesFile(path string) (queue.Config, []Warning, error) {
	file, err := os.Open(path)
	if err != nil {
		return queue.Config{}, nil, fileError(path, err)
	}
	defer func() { _ = file.Close() }()
	return ReadQueues(file, path)
}

// ReadQueues reads YuniKorn's queues.yaml, bare or inside a ConfigMap or Helm values, nested
// or in the flat form, from r, which it calls name in errors and warnings.
//
// The Config is valid. It is that of the partition "default", or else of the first.
// The error is always an *Error, which has the line and names the queue.
func ReadQueues(r io.Reader, name string) (queue.Config, []Warning, error) {
	root, err := queuesDocument(r)
	if err != nil {
		return queue.Config{}, nil, fileError(name, err)
	}
	f := &queuesFile{name: name, root: root}
	config, err := f.read()
	if err != nil {
		var faults faultList
		faults.findOthers(root, fileError(name, err), func(rest *yamldoc.Node) (found *Error, last bool) {
			if _, err := (&queuesFile{name: name, root: rest}).read(); err != nil {
				found = fileError(name, err)
			}
			return found, false
		})
		return queue.Config{}, nil, faults.asOne()
	}
	slices.SortStableFunc(f.warnings, func(a, b Warning) int { return cmp.Compare(a.Line, b.Line) })
	return config, f.warnings, nil
}

// queuesDocument finds the one document that holds queues. Other Kubernetes objects may stand beside it.
func queuesDocument(r io.Reader) (*yamldoc.Node, error) {
	roots, err := yamldoc.Parse(r)
	if err != nil {
		return nil, err
	}
	var found []*yamldoc.Node
	for _, root := range unwrapLists(roots) {
		path := embeddedQueues(root)
		switch text := root.Get(path); {
		case path == "" && root.Get("kind") == nil:
			found = append(found, root)
		case path == "":
		case text.Kind != yamldoc.Scalar:
			return nil, &yamldoc.Error{Line: text.Line, Path: path, Message: `must be text; write "|" after this key`}
		default:
			inner, err := yamldoc.ParseEmbedded(text)
			if err != nil {
				return nil, err
			}
			found = append(found, inner...)
		}
	}
	switch len(found) {
	case 0:
		return nil, errors.New("the file holds neither partitions nor a ConfigMap or Helm values with them under " + configMapKey)
	case 1:
		return found[0], nil
	}
	return nil, &yamldoc.Error{Line: found[1].Line, Message: fmt.Sprintf("a second configuration of queues starts here; the first is on line %d", found[0].Line)}
}

// queuesFile is a file of queues being read.
type queuesFile struct {
	name     string
	root     *yamldoc.Node
	warnings []Warning
}

// queueSite is a path in the file, with the queue that it belongs to, if any.
type queueSite struct{ path, queue string }

func (s queueSite) at(key string) queueSite { return queueSite{yamldoc.Field(s.path, key), s.queue} }

func (s queueSite) item(key string, i int) queueSite {
	return queueSite{yamldoc.Index(yamldoc.Field(s.path, key), i), s.queue}
}

func (s queueSite) says(message string) string {
	if s.queue == "" {
		return message
	}
	return "queue " + s.queue + ": " + message
}

func (f *queuesFile) errorf(at queueSite, format string, args ...any) *Error {
	return &Error{File: f.name, Line: f.root.LineOf(at.path), Field: at.path, Message: at.says(fmt.Sprintf(format, args...))}
}

func (f *queuesFile) warnf(at queueSite, format string, args ...any) {
	f.warnings = append(f.warnings, Warning{f.name, f.root.LineOf(at.path), at.path, at.says(fmt.Sprintf(format, args...))})
}

// decodeAt fills *into from n, and names the queue in its error.
func decodeAt[T any](n *yamldoc.Node, at queueSite, into *T) error {
	err := yamldoc.Decode(queueDecoder, n, at.path, into)
	if e, ok := errors.AsType[*yamldoc.Error](err); ok {
		for _, fault := range append([]*yamldoc.Error{e}, e.Others...) {
			fault.Message = at.says(fault.Message)
		}
	}
	return err
}

// read checks every partition, and returns the one that counts.
func (f *queuesFile) read() (queue.Config, error) {
	var file queuesYAML
	if err := decodeAt(f.root, queueSite{}, &file); err != nil {
		return queue.Config{}, err
	}
	if len(file.Partitions) == 0 {
		return queue.Config{}, f.errorf(queueSite{path: "partitions"}, "must list a partition, with the queues under it")
	}
	if len(file.Partitions) > maxPartitions {
		return queue.Config{}, f.errorf(queueSite{path: "partitions"}, "lists %d partitions; the limit is %d", len(file.Partitions), maxPartitions)
	}
	var names []string
	for i, p := range file.Partitions {
		name := cmp.Or(strings.ToLower(p.Name), "default")
		if slices.Contains(names, name) {
			return queue.Config{}, f.errorf(queueSite{}.item("partitions", i).at("name"), "two partitions are named %s", yamldoc.Quote(name))
		}
		names = append(names, name)
	}
	var used queue.Config
	chosen := max(slices.Index(names, "default"), 0)
	for i, p := range file.Partitions {
		at, before := queueSite{}.item("partitions", i), len(f.warnings)
		config, err := (&partitionReader{queuesFile: f, origins: map[string]string{}}).read(p, at)
		if err != nil {
			return queue.Config{}, err
		}
		if i == chosen {
			used = config
			continue
		}
		f.warnings = f.warnings[:before]
		f.warnf(at, "the partition %s is ignored: a cluster is one partition, and %s is used", yamldoc.Quote(names[i]), yamldoc.Quote(names[chosen]))
	}
	return used, nil
}
