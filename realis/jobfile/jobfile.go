// Package jobfile reads the files that describe plain Aurora jobs: australis's job, update
// and configuration files, and the JSON that Aurora's Python client writes for a job.
//
// Every file may be YAML or JSON. An unknown key is an error, and each error is an [*Error].
// The manual's docs/client.md lists the keys of job and update files. Those of australis.yml are zk (a list of
// hosts), zkPath, scheduler, username, password, clientKey, clientCert, caCertsPath and skipCertVerification.
package jobfile

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/substorm-dev/substorm/internal/yamldoc"
	"github.com/substorm-dev/substorm/realis"
)

// File is a job, with what its file says about updating it.
type File struct {
	Job      realis.Job
	Settings realis.UpdateSettings

	// Cluster is the name in clusters.json that the Python client's JSON gives the job.
	Cluster string

	// IgnoredSettings is set for a job file of australis's that has updateSettings, which only an update file gives a meaning.
	IgnoredSettings bool
}

// Update returns the update that brings a service to what the file says. It refuses, with [realis.ErrInvalid],
// a file with IgnoredSettings, since the update would not keep to them.
func (f File) Update() (realis.Update, error) {
	if f.IgnoredSettings {
		return realis.Update{}, fmt.Errorf("%w: updateSettings is ignored in a job file, so an update would not keep to it; "+
			"remove it, or make the file an update file by moving the job's keys under jobConfig", realis.ErrInvalid)
	}
	return realis.Update{Job: f.Job, Settings: f.Settings}, nil
}

// Read reads one job from r, which it calls name in errors. The file is australis's job or
// update file, the output of 'aurora job inspect --write-json', or a [realis.Job] as JSON.
func Read(r io.Reader, name string) (File, error) { return readJob(r, name, 0) }

// ReadTask is like [Read] for a file that need not say how many instances there are.
func ReadTask(r io.Reader, name string) (realis.TaskConfig, error) {
	f, err := readJob(r, name, 1)
	return f.Job.Task, err
}

func readJob(r io.Reader, name string, defaultInstances int) (File, error) {
	if strings.HasSuffix(name, ".aurora") {
		return File{}, &Error{File: name, Message: "this is Python, which only Aurora's own client can run. Convert it once with " +
			"'aurora job inspect --write-json CLUSTER/ROLE/ENV/NAME " + name + " > job.json', and give job.json in its place"}
	}
	return read(r, name, func(root *yamldoc.Node) (File, error) {
		switch {
		case root == nil:
			return File{}, errors.New("the file holds no job")
		case root.Get("apiVersion") != nil:
			return File{}, fault(root, "apiVersion", "this is a spec for 'substorm run', not a plain Aurora job")
		case root.Get("key") != nil:
			return readOwn(root)
		case root.Get("task") != nil, root.Get("jobs") != nil:
			return readPython(root)
		case root.Get("jobConfig") != nil:
			return readAustralisUpdate(root)
		}
		return readAustralisJob(root, defaultInstances)
	})
}

func readOwn(root *yamldoc.Node) (File, error) {
	var f File
	if err := yamldoc.Decode(yamldoc.Decoder{}, root, "", &f.Job); err != nil {
		return File{}, err
	}
	return f, f.Job.Validate()
}

// ReadHosts reads a list of at least one host: JSON, as australis takes it, or a name on each line, as aurora_admin does.
func ReadHosts(r io.Reader, name string) ([]string, error) {
	return read(r, name, func(root *yamldoc.Node) ([]string, error) {
		hosts, err := words(root, "")
		if err == nil && len(hosts) == 0 {
			err = errors.New("the file names no host")
		}
		return hosts, err
	})
}

// words reads a list, or text with spaces or commas between its items.
func words(n *yamldoc.Node, path string) (list []string, err error) {
	if n != nil && n.Kind == yamldoc.Scalar {
		return strings.Fields(strings.ReplaceAll(n.Text, ",", " ")), nil
	}
	err = yamldoc.Decode(yamldoc.Decoder{}, n, path, &list)
	return list, err
}

// read gives convert the file's one document, or nil if it has none.
func read[T any](r io.Reader, name string, convert func(root *yamldoc.Node) (T, error)) (T, error) {
	var value, none T
	roots, err := yamldoc.Parse(r)
	switch {
	case err != nil:
	case len(roots) == 0:
		value, err = convert(nil)
	case len(roots) == 1:
		value, err = convert(roots[0])
	default:
		err = fault(roots[1], "", "the file has a second document; give each a file of its own")
	}
	if located, ok := errors.AsType[*yamldoc.Error](err); ok {
		return none, &Error{name, located.Line, located.Path, located.Message}
	} else if err != nil {
		return none, &Error{File: name, Message: err.Error()}
	}
	return value, nil
}

func fault(root *yamldoc.Node, path, format string, args ...any) error {
	return &yamldoc.Error{Line: root.LineOf(path), Path: path, Message: fmt.Sprintf(format, args...)}
}

// Error is what is wrong with a file. It matches [realis.ErrInvalid].
type Error struct {
	File string
	// Line counts from 1. It is 0 for a fault of the whole file.
	Line int
	// Field is a path such as thermos[0].cmd. It is empty for a fault of no one field.
	Field   string
	Message string
}

// Error returns "file:line: field: message", without the parts that are unknown.
func (e *Error) Error() string {
	place := e.File
	if e.Line > 0 {
		place += fmt.Sprint(":", e.Line)
	}
	if e.Field != "" {
		place += ": " + e.Field
	}
	return place + ": " + e.Message
}

// Unwrap returns [realis.ErrInvalid].
func (e *Error) Unwrap() error { return realis.ErrInvalid }
