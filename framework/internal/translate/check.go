package translate

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/roster"
	"github.com/substorm-dev/substorm/framework/spec"
)

const (
	// What file systems allow.
	maxFileName = 255
	maxPath     = 4000
	// maxSitePath is the longest Site.SharedDir for which Check vouches.
	maxSitePath = 1024
)

// Check returns, as a *spec.FieldError, the first reason why Aurora, Thermos or an
// agent could not run the Framework, or nil. f must have its defaults set and be
// valid. It needs no UID and no file contents.
func Check(f *spec.Framework) error {
	// Everything that is not known yet is as long as it can be.
	longest := *f
	longest.Metadata.UID = strings.Repeat("u", 64)
	t := translation{
		framework: &longest,
		site:      Site{Endpoint: strings.Repeat("\xff", 255) + ":65535", SharedDir: strings.Repeat("\xff", maxSitePath)},
		content:   func(file spec.File) ([]byte, error) { return make([]byte, file.Size), nil },
	}
	rosters := roster.NewChecker(&f.Spec)
	var sizes scriptSizes
	for i := range f.Spec.TaskRoles {
		role, at := &f.Spec.TaskRoles[i], item("spec.taskRoles", i)+".task"
		t.launch = record.Launch{TaskRole: role.Name, FrameworkAttempt: math.MaxInt32, TaskAttempt: math.MaxInt32, FirstIndex: 999_999, Count: 1}
		err := cmp.Or(
			checkTaskID(f.Spec.Aurora, record.JobName(f.Metadata.Name, longest.Metadata.UID, math.MaxInt32, t.launch)),
			checkImages(at, &role.Task),
			checkDedicated(at+".constraints.dedicated", &role.Task, f.Spec.Aurora.Role),
			checkFiles(at+".files", role.Task.Files),
			checkRoster(at, &f.Spec, role, rosters),
			checkFetch(at+".fetch", &role.Task))
		if err != nil {
			return err
		}
		_, document, err := t.draft(i)
		if err != nil {
			return err
		}
		size := -len(t.processes) * t.siteGrowth
		for _, p := range document.Task.Processes {
			size += len(p.Cmdline)
		}
		if err := sizes.add(item("spec.taskRoles", i), role, int64(size)); err != nil {
			return err
		}
	}
	return checkLists(&f.Spec)
}

// checkTaskID makes sure that an agent can name a directory after the task.
func checkTaskID(a spec.Aurora, jobName string) error {
	room := maxFileName - len("thermos----9999-00000000-0000-0000-0000-000000000000") - len(jobName)
	if len(a.Role)+len(a.Environment) <= room {
		return nil
	}
	field := "spec.aurora.role"
	if len(a.Environment) > len(a.Role) {
		field = "spec.aurora.environment"
	}
	return fieldError(field, "is too long: the role and the environment are part of a directory's name, and have %d characters between them", room)
}

var imageReference = regexp.MustCompile(`^([\w.-]+(:\d+)?/)?[\w.-]+(/[\w.-]+)*(:\w[\w.-]*)?(@\w+:[0-9a-fA-F]+)?$`)

func checkImages(at string, task *spec.Task) error {
	err := checkImage(at+".image", task.Image)
	for i := range task.Processes {
		err = cmp.Or(err, checkImage(item(at+".processes", i)+".image", task.Processes[i].Image))
	}
	return err
}

func checkImage(at, image string) error {
	if image != "" && !imageReference.MatchString(image) {
		return fieldError(at, "%q is not [REGISTRY[:PORT]/]NAME[:TAG][@sha256:DIGEST]", image)
	}
	return nil
}

func checkDedicated(at string, task *spec.Task, role string) error {
	c, ok := task.Constraints["dedicated"]
	if !ok {
		return nil
	}
	if len(c.Values) != 1 {
		return fieldError(at, "must have exactly one value, such as ROLE/NAME")
	}
	if owner, _, _ := strings.Cut(c.Values[0], "/"); role != "" && owner != role && owner != "*" {
		return fieldError(at, "names agents of the Aurora role %q, which %q may not use", owner, role)
	}
	return nil
}

func checkFiles(at string, files []spec.File) error {
	for i, file := range files {
		if err := checkPath(item(at, i), file.Path); err != nil {
			return err
		}
		if file.Size < 0 {
			return fieldError(item(at, i), "has a negative size")
		}
	}
	return nil
}

// checkPath checks where a file goes in the sandbox.
func checkPath(at, path string) error {
	parts := strings.Split(path, "/")
	switch {
	case parts[0] == ".thermos_profile" || parts[0] == ".healthchecksnooze":
		return fieldError(at, "%s is reserved in a sandbox: Thermos acts on it", parts[0])
	case parts[0] == ".logs" || parts[0] == ".substorm":
		return fieldError(at, "%s is reserved in a sandbox", parts[0])
	case len(path) > maxPath || slices.ContainsFunc(parts, func(name string) bool { return len(name) > maxFileName }):
		return fieldError(at, "has too long a path: the limits are %d bytes for a name and %d in all", maxFileName, maxPath)
	}
	return nil
}

func checkFetch(at string, task *spec.Task) error {
	for i, f := range task.Fetch {
		top, _, _ := strings.Cut(fetchedName(f), "/")
		switch top {
		case "", ".", "..":
			return fieldError(item(at, i), "needs an outputFile, because its uri does not end in a file's name")
		case ".substorm", ".logs", ".thermos_profile", ".healthchecksnooze":
			return fieldError(item(at, i), "needs another outputFile, because %s is reserved in a sandbox", top)
		}
	}
	return nil
}
