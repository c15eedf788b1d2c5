package manifest

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// Options adjusts reading. The zero value reads a spec as it stands.
type Options struct {
	// Name replaces metadata.name and metadata.generateName. The file must then have only one thing to run.
	Name string
	// Set changes fields of each document that is run, in order, before anything else is done with it. An entry is
	// PATH=VALUE with the file's own field names, such as spec.taskRoles[0].taskNumber=3. The package's comment has the rules.
	Set []string

	// Namespace, Queue and each field of Aurora apply to specs that do not name their own.
	Namespace string
	Queue     string
	Aurora    spec.Aurora
	// Env and Files are added to every task that has no variable or file of the
	// same name. Capture Files with spec.ReadFiles.
	Env   map[string]string
	Files []spec.File
	// OverrideEnv sets variables in every task, in place of whatever the spec says of them.
	OverrideEnv map[string]string

	// Dir is the directory that a spec's files are relative to. When empty, it is
	// the spec's own for ReadFile, and the working directory for Read.
	Dir string
	// FileCache lets several calls share the files that their specs have in common. One call needs none.
	FileCache *FileCache
	// NoLocalFiles refuses a spec that names files. Without it, a spec can capture
	// anything that this process may read.
	NoLocalFiles bool

	// IgnoreImages takes every image out, so that the commands run on the agents themselves.
	// A spec that then has no command, or that needs a mount other than a pod's emptyDir, is refused.
	IgnoreImages bool

	// VolumeRoot is where the agents have a pod's claims, NFS exports and drivers' volumes, such as CSI's, each as
	// NAMESPACE/NAME. The last two have the name of their volume. Like the paths below, it must be absolute.
	VolumeRoot string
	// Volumes gives the paths of those that are elsewhere, by NAME, NAMESPACE/NAME or an export's SERVER:PATH.
	Volumes map[string]string
	// SecretRoot is where the agents have the keys of Secrets, and of the ConfigMaps that
	// are not in the file, each as NAMESPACE/NAME/KEY. They are never read here.
	SecretRoot string
}

// ReadFile reads the documents of a file. Its error is always an *Error.
func ReadFile(path string, opts Options) ([]Document, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fileError(path, err)
	}
	defer func() { _ = file.Close() }()
	// A pipe, such as /dev/stdin, has no directory of its own.
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		opts.Dir = cmp.Or(opts.Dir, filepath.Dir(path))
	}
	return Read(file, path, opts)
}

// Read reads at least one document from r, which it calls name in errors and
// warnings. Its error is always an *Error.
func Read(r io.Reader, name string, opts Options) ([]Document, error) {
	if err := opts.checkPaths(); err != nil {
		return nil, fileError(name, err)
	}
	if filepath.Ext(name) == ".aurora" {
		return nil, &Error{File: name, Message: "this is a plain Aurora job in Python, not a spec. Convert it with " +
			"'aurora job inspect --write-json CLUSTER/ROLE/ENV/NAME " + name + " > job.json', and run 'substorm aurora job create job.json'"}
	}
	settings, fault := opts.settings()
	if fault != nil {
		return nil, fault
	}
	roots, err := yamldoc.Parse(r)
	if err != nil {
		return nil, fileError(name, err)
	}
	if roots = unwrapLists(roots); len(roots) > yamldoc.MaxDocuments {
		return nil, &Error{File: name, Line: roots[yamldoc.MaxDocuments].Line,
			Message: fmt.Sprintf("the file has more than the limit of %d documents", yamldoc.MaxDocuments)}
	}
	opts.FileCache, opts.Files = cmp.Or(opts.FileCache, &FileCache{}), slices.Clone(opts.Files)
	for i, file := range opts.Files {
		opts.Files[i] = file.Hashed()
	}
	rd := reader{opts: opts, documents: len(roots), configMaps: map[string]map[string]spec.ConfigMap{}}
	documents, err := rd.file(name, roots, settings)
	if queues := slices.IndexFunc(roots, holdsQueues); err != nil && queues >= 0 && !slices.ContainsFunc(roots, hasSpec) {
		return nil, &Error{File: name, Line: roots[queues].Line, Message: ErrQueueFile.Error(), cause: ErrQueueFile}
	}
	return documents, err
}

// hasSpec reports whether a document may be meant to run.
func hasSpec(root *yamldoc.Node) bool { return root.Get("spec") != nil && !isSkipped(root) }

// file reads the documents of a file, and goes on past those that have faults.
func (r *reader) file(name string, roots []*yamldoc.Node, settings []setting) ([]Document, error) {
	var faults faultList
	for _, root := range roots {
		if d := (Document{File: name, Line: root.Line, root: root}); isCore(root, "ConfigMap") {
			if err := r.configMap(&d); err != nil {
				faults.add(fileError(name, d.Locate(err)).Faults()...)
			}
		}
	}
	// The pods that use a ConfigMap would seem to be at fault too.
	if len(faults) > 0 {
		return nil, faults.asOne()
	}
	var documents []Document
	var skipped, unused []Warning
	lines := map[string]int{}
	for _, root := range roots {
		if faults.full() || r.expanded > yamldoc.MaxText {
			break
		}
		d := Document{File: name, Line: root.Line, root: root}
		if fault := d.apply(settings); fault != nil {
			faults.add(fault)
			continue
		}
		d, ok := r.withAllFaults(d, &faults)
		switch {
		case !ok:
		case d.Object() == nil:
			if skipped = append(skipped, d.Warnings...); !isCore(root, "ConfigMap") {
				unused = append(unused, d.Warnings...)
			}
		case r.opts.Name != "" && len(documents) > 0:
			faults.add(d.errorf("", "the name %q can be given to only one document, and this is the second to run", r.opts.Name))
			return nil, faults.asOne()
		case lines[d.Key()] > 0 && d.Object().Meta().Name != "":
			faults.add(d.withSetting(d.errorf("metadata.name", "duplicate %s %q; the first is on line %d", d.Object().Overview().Kind, d.Key(), lines[d.Key()])))
		default:
			lines[d.Key()], documents = root.LineOf("metadata.name"), append(documents, d)
		}
	}
	note := noteSkipped(name, roots)
	switch {
	case len(faults) > 0:
		return nil, faults.asOne()
	case len(documents) == 0 && note != nil:
		return nil, nothingToRun(name, append(skipped, Warning(*note)))
	case len(documents) == 0:
		return nil, nothingToRun(name, skipped)
	}
	last := &documents[len(documents)-1]
	last.Warnings, last.Skipped = append(last.Warnings, unused...), note
	return documents, nil
}

// withAllFaults reads a document, or else adds its faults to the list.
func (r *reader) withAllFaults(blank Document, faults *faultList) (d Document, ok bool) {
	read := func(root *yamldoc.Node) (found *Error, last bool) {
		d = blank
		d.root, d.origins = root, map[string]origin{}
		if err := r.document(&d); err != nil {
			found = eachFault(fileError(d.File, d.Locate(err)), d.withSetting)
		}
		return found, d.complete || r.expanded > yamldoc.MaxText
	}
	before := r.expanded
	found, last := read(blank.root)
	switch {
	case found == nil:
		return d, true
	case last:
		faults.add(found.Faults()...)
	default:
		faults.findOthers(blank.root, found, func(root *yamldoc.Node) (*Error, bool) {
			r.expanded = before
			return read(root)
		})
	}
	return d, false
}

// reader is what the documents of one file share.
type reader struct {
	opts Options
	// documents is the number that the file has.
	documents int
	// configMaps are the file's, by namespace and name.
	configMaps map[string]map[string]spec.ConfigMap
	// expanded counts the text that pods' variables have come to.
	expanded int
	// late names the variables that a parent will give to the template that is being read.
	late []string
	// trial is set while a trial is read.
	trial *trialReading
}

// unwrapLists puts its items in the place of a list of documents, bare or of a kind such as List or JobList.
func unwrapLists(roots []*yamldoc.Node) []*yamldoc.Node {
	var documents []*yamldoc.Node
	for _, root := range roots {
		if items := root.Get("items"); items != nil && strings.HasSuffix(textAt(root, "kind"), "List") {
			root = items
		}
		if root.Kind == yamldoc.List {
			documents = append(documents, unwrapLists(root.Items)...)
		} else {
			documents = append(documents, root)
		}
	}
	return documents
}

func nothingToRun(name string, skipped []Warning) error {
	if len(skipped) == 0 {
		return &Error{File: name, Message: "the file holds no document"}
	}
	first := skipped[0]
	return &Error{File: name, Line: first.Line, Field: first.Field, Message: "the file holds nothing to run: " + first.Message}
}
