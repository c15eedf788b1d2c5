package project

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

const module = "github.com/substorm-dev/substorm/"

// folders has the top-level folders from the bottom up. No package imports from a later one, and neither
// does a test, except that those of the libraries run against the embedded scheduler.
var folders = []string{"internal", "thermos", "realis", "local", "framework", "cmd", "examples", "cluster", "docs"}

// layers runs from the bottom up. A package belongs to the longest entry that it lies
// within, and imports only from that entry and from the layers below.
var layers = [][]string{
	{"framework/internal/patterns", "internal/lazy"},
	{"internal", "framework/spec", "realis/aurora"},
	{"thermos", "framework/internal/queueing", "framework/internal/taskspec", "framework/internal/roster"},
	{"realis", "framework/explain", "framework/queue", "framework/training"},
	{"framework/internal", "local", "realis/kerberos", "realis/jobfile"},
	{"framework"},
	{"framework/sqlstore", "framework/pgstore", "framework/experiment", "framework/pipeline", "framework/schedule", "framework/doctor", "framework/takeup", "framework/telemetry", "framework/strays", "framework/internal/htmlreport"},
	{"framework/report", "framework/dashboard", "framework/manifest", "framework/frameworktest", "framework/internal/backuptest"},
	{"framework/server", "framework/remote"},
	{"framework/internal/docgen", "examples", "cluster", "docs"},
	{"cmd"},
}

// modules lists all that a program links, besides the standard library, for importing one of these.
var modules = map[string][]string{
	"thermos":            nil,
	"framework/spec":     specModules,
	"framework/explain":  specModules,
	"framework/queue":    specModules,
	"framework/training": specModules,
	"realis":             clientModules,
	"framework":          controllerModules,
	"framework/doctor":   controllerModules,
	"framework/remote":   controllerModules,
}

var specModules = []string{"github.com/git-pkgs/gitignore"}

var controllerModules = slices.Concat([]string{"github.com/google/uuid", "golang.org/x/sync"}, specModules, clientModules)

var clientModules = []string{"github.com/apache/thrift", "github.com/go-zookeeper/zk", "github.com/klauspost/compress", "github.com/pkg/errors"}

// pure packages decide, and leave the doing to others.
var (
	pure   = []string{"framework/explain", "framework/internal/policy", "framework/internal/queueing", "framework/training"}
	impure = []string{"database", "log", "math/rand", "net/http", "os", "sync", "syscall"}
)

type goPackage struct{ imports, deps, testImports []string }

func within(path, root string) bool { return path == root || strings.HasPrefix(path, root+"/") }

func withinAny(path string, roots []string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return within(path, root) })
}

func layerOf(path string) (layer int, entry string) {
	for i, entries := range layers {
		for _, e := range entries {
			if within(path, e) && len(e) > len(entry) {
				layer, entry = i, e
			}
		}
	}
	return layer, entry
}

func folderOf(path string) int {
	return slices.IndexFunc(folders, func(folder string) bool { return within(path, folder) })
}

func isTestSupport(path string) bool {
	return strings.HasSuffix(path, "test") || within(path, "internal/testkit")
}

// faults returns the rules that a package breaks. Paths in this module begin with "./".
func faults(name string, p goPackage) (found []string) {
	layer, entry := layerOf(name)
	if entry == "" || folderOf(name) < 0 {
		return []string{"is in no layer"}
	}
	for _, imported := range p.testImports {
		ours, isOurs := strings.CutPrefix(imported, "./")
		if isOurs && folderOf(ours) > folderOf(name) && (within(name, "internal") || !within(ours, "local")) {
			found = append(found, "has a test that imports "+ours+", whose folder is above its own")
		}
	}
	for _, imported := range p.imports {
		ours, isOurs := strings.CutPrefix(imported, "./")
		switch l, e := layerOf(ours); {
		case !isOurs:
		case folderOf(ours) > folderOf(name):
			found = append(found, "imports "+ours+", whose folder is above its own")
		case isTestSupport(ours) && !isTestSupport(name):
			found = append(found, "imports "+ours+", which is for tests")
		case e != entry && l >= layer:
			found = append(found, "imports "+ours+", which is not below it")
		}
		if slices.Contains(pure, name) && withinAny(imported, impure) {
			found = append(found, "is pure, yet imports "+imported)
		}
	}
	allowed, bounded := modules[name]
	for _, dep := range p.deps {
		host, _, _ := strings.Cut(dep, "/")
		switch {
		case host == ".":
			if within(dep, "./local") && withinAny(name, []string{"thermos", "realis", "framework"}) && !within(name, "framework/frameworktest") {
				found = append(found, "links the embedded scheduler")
			}
		case bounded && strings.Contains(host, ".") && !withinAny(dep, allowed):
			found = append(found, "links "+dep)
		}
	}
	return found
}

func TestImportsRunDownwards(t *testing.T) {
	slow.Test(t)
	const format = `{{.ImportPath}}|{{join .Imports " "}}|{{join .Deps " "}}|{{join .TestImports " "}} {{join .XTestImports " "}}`
	out, err := exec.Command("go", "list", "-f", format, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	var seen []string
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "./")) {
		parts := strings.Split(line, "|")
		name := strings.TrimPrefix(parts[0], "./")
		seen = append(seen, name)
		for _, fault := range faults(name, goPackage{strings.Fields(parts[1]), strings.Fields(parts[2]), strings.Fields(parts[3])}) {
			t.Errorf("%s %s", name, fault)
		}
	}
	for name := range modules {
		if !slices.Contains(seen, name) {
			t.Errorf("there is a rule for %s, and no such package", name)
		}
	}
}

func TestEachImportRuleCanFail(t *testing.T) {
	for name, p := range map[string]goPackage{
		"thermos":                   {imports: []string{"./realis"}},
		"framework/sqlstore":        {imports: []string{"./framework/experiment"}},
		"framework/manifest":        {deps: []string{"./local/internal/wire"}},
		"realis":                    {deps: []string{"go.yaml.in/yaml/v3"}},
		"framework/internal/policy": {imports: []string{"net/http"}},
		"local":                     {imports: []string{"./framework/spec"}},
		"realis/aurora":             {testImports: []string{"./framework"}},
		"internal/testkit/zktest":   {testImports: []string{"./local"}},
		"framework/doctor":          {imports: []string{"./internal/testkit/zktest"}},
		"elsewhere":                 {},
	} {
		if len(faults(name, p)) != 1 {
			t.Errorf("%s with %v: got %q, want one fault", name, p, faults(name, p))
		}
	}
}
