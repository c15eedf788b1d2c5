package sim

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"go/ast"
	"go/build"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	withMutants = flag.Bool("mutants", false, "build the simulations with each of some faults in the real source, which takes minutes")
	firstMutant = flag.Int("mutants-from", 0, "begin with this mutant; the count wraps around")
	mutantTime  = flag.Duration("mutants-for", 0, "skip the mutants that are left after this long, but never the first")
	mutantSeeds = flag.Int("mutants-seeds", 200_000, "how many seeds a mutant may last")
)

// mutant is an edit to a file, named from framework/internal, and the check or test that must catch it.
type mutant struct{ name, check, file, old, new string }

// apply returns the path of the file, and its content after the edit.
func (m mutant) apply(t *testing.T) (path string, edited []byte) {
	path, err := filepath.Abs(filepath.Join("..", m.file))
	must(t, err)
	source, err := os.ReadFile(path)
	must(t, err)
	if n := bytes.Count(source, []byte(m.old)); n != 1 {
		t.Errorf("%s has %q %d times; bring the mutant %q up to date", m.file, m.old, n, m.name)
	}
	return path, bytes.Replace(source, []byte(m.old), []byte(m.new), 1)
}

// CI builds only a share of the mutants for each commit. Without this, a change could outdate one of the others unseen.
func TestEveryMutantStillApplies(t *testing.T) {
	for _, m := range slices.Concat(mutants, arrayMutants, retryMutants, leaseMutants, parentMutants) {
		m.apply(t)
	}
}

// importOnce spares an Importer the run of the go command by which it finds a package.
type importOnce struct {
	from  types.Importer
	known map[string]*types.Package
}

func (i importOnce) Import(path string) (_ *types.Package, err error) {
	if i.known[path] == nil {
		i.known[path], err = i.from.Import(path)
	}
	return i.known[path], err
}

// An edit can still apply and no longer compile. Checking the types of all takes seconds, where building them takes minutes.
func TestMutantsCompile(t *testing.T) {
	if !*withMutants {
		t.Skip("it needs -mutants")
	}
	files := token.NewFileSet()
	config := types.Config{Importer: importOnce{importer.ForCompiler(files, "source", nil), map[string]*types.Package{}}}
	for _, m := range slices.Concat(mutants, arrayMutants, retryMutants, leaseMutants, parentMutants) {
		path, edited := m.apply(t)
		pkg, err := build.ImportDir(filepath.Dir(path), 0)
		must(t, err)
		var parsed []*ast.File
		for _, name := range pkg.GoFiles {
			name = filepath.Join(pkg.Dir, name)
			source := edited
			if name != path {
				source, err = os.ReadFile(name)
				must(t, err)
			}
			file, err := parser.ParseFile(files, name, source, parser.SkipObjectResolution)
			must(t, err)
			parsed = append(parsed, file)
		}
		if _, err := config.Check(pkg.Name, files, parsed, nil); err != nil {
			t.Errorf("bring the mutant %q up to date: %v", m.name, err)
		}
	}
}

func TestMutantsAreCaught(t *testing.T) {
	if !*withMutants {
		t.Skip("it needs -mutants")
	}
	all, begun := slices.Concat(mutants, arrayMutants, retryMutants, leaseMutants, parentMutants), time.Now()
	for i := range all {
		m := all[(*firstMutant+i)%len(all)]
		t.Run(m.name, func(t *testing.T) {
			ctx := t.Context()
			if i > 0 && *mutantTime > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithDeadline(ctx, begun.Add(*mutantTime))
				defer cancel()
			}
			m.hunt(ctx, t)
		})
	}
}

// hunt builds a simulation with the mutant, and runs it until the mutant's check fails.
func (m mutant) hunt(ctx context.Context, t *testing.T) {
	original, edited := m.apply(t)
	dir := t.TempDir()
	source, overlay, program := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "simulation")
	must(t, os.WriteFile(source, edited, 0o600))
	replacements, err := json.Marshal(map[string]map[string]string{"Replace": {original: source}})
	must(t, err)
	must(t, os.WriteFile(overlay, replacements, 0o600))

	simulation, test, failure := ".", "TestSimulation", `seed \d+ violates `
	if slices.Contains(parentMutants, m) {
		simulation = "../parent"
	}
	if strings.HasPrefix(m.check, "Test") {
		test, failure = m.check, "--- FAIL: "
	}
	// The program is run apart from its build, so that the end of ctx ends it too.
	output, err := exec.CommandContext(ctx, "go", "test", "-c", "-o", program, "-vet=off", "-overlay", overlay, simulation).CombinedOutput()
	if err == nil {
		output, err = exec.CommandContext(ctx, program, "-test.run", test, "-seeds", fmt.Sprint(*mutantSeeds), "-hunt", m.check).CombinedOutput()
	}
	switch caught := regexp.MustCompile(failure + regexp.QuoteMeta(m.check) + `.*`).Find(output); {
	case caught != nil:
		t.Logf("%s", caught)
	case ctx.Err() != nil:
		t.Skip("the time is up")
	default:
		t.Fatalf("not caught (%v):\n%s", err, output)
	}
}
