//go:build unix

package docs

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

// prelude has "go run" take the command that is already built, and ends what a page leaves in the background.
const prelude = `set -euo pipefail
go() { [ "$1 $2" = "run ./cmd/substorm" ]; substorm "${@:3}"; }
trap 'status=$?; for job in $(jobs -p); do kill "$job" || true; done; wait; exit $status' EXIT
`

func TestCommandsRun(t *testing.T) {
	slow.Test(t)
	bin := t.TempDir()
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", bin, "../cmd/substorm").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	for _, p := range pages(t) {
		script, printed, files := "", "", map[string]string{}
		for _, b := range p.blocks {
			_, isPrinted := b.options["printed"]
			switch name := b.options["file"]; {
			case files[name] != "": // The reader edits the file at this point.
				script += "cat >" + name + " <<'END_OF_FILE'\n" + b.text + "END_OF_FILE\n"
			case name != "":
				files[name] = b.text
			case b.language == "sh" && b.options["needs"] == "":
				script += b.text
			case isPrinted:
				printed += b.text
			}
		}
		if script != "" {
			t.Run(filepath.Base(p.path), func(t *testing.T) {
				t.Parallel()
				wantPrinted(t, run(t, bin, script, files), printed)
			})
		}
	}
}

// reachesOut finds what would act on something other than the test's own folders and processes.
var reachesOut = regexp.MustCompile(`sudo|docker|vagrant|curl|--cluster|--advertise|SUBSTORM_CLUSTER|/var/|/etc/`)

func run(t *testing.T, bin, script string, files map[string]string) (output string) {
	if word := reachesOut.FindString(script); word != "" {
		t.Fatalf("a block that has %s must say what it needs", word)
	}
	work, home := t.TempDir(), t.TempDir()
	must(t, os.CopyFS(filepath.Join(work, "examples"), os.DirFS("../examples")))
	for name, text := range files {
		must(t, os.WriteFile(filepath.Join(work, name), []byte(text), 0o644))
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", "-c", prelude+script)
	cmd.Dir, cmd.SysProcAttr = work, &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.Env = []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "HOME=" + home}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v from\n%s\nwhich printed\n%s", err, script, out)
	}
	return string(out)
}

var duration = regexp.MustCompile(`\b\d[\d.hm]*s\b`)

// wantPrinted checks that the output has each line that a page shows, whatever the durations in it.
func wantPrinted(t *testing.T, output, shown string) {
	t.Helper()
	lines := slices.Collect(strings.Lines(duration.ReplaceAllString(output, "1s")))
	for line := range strings.Lines(duration.ReplaceAllString(shown, "1s")) {
		if line != "...\n" && !slices.Contains(lines, line) {
			t.Errorf("the commands did not print %q, but\n%s", line, output)
		}
	}
}

var (
	invocation = regexp.MustCompile(`(?m)(?:^|[\s(]|\./cmd/)substorm (aurora [a-z]+ [a-z-]+|token [a-z]+|[a-z]+)([^#|&;)\n]*)`)
	ownPath    = regexp.MustCompile(`(?:^|\s)(?:\./|(?:examples|\.ci)/)[\w./-]*`)
)

func TestCommandsThatCannotRunHereNameRealFlagsAndPaths(t *testing.T) {
	surface := strings.Split(read(t, "cmd/substorm/internal/cli/testdata/surface.txt"), "\n")
	for _, b := range blocksIn(t, "sh") {
		if b.options["needs"] == "" {
			continue
		}
		if out, err := exec.Command("bash", "-n", "-c", b.text).CombinedOutput(); err != nil {
			t.Errorf("%s: %s", b.where, out)
		}
		for _, call := range invocation.FindAllStringSubmatch(b.text, -1) {
			wanted := []string{"command " + call[1]}
			for _, word := range strings.Fields(call[2]) {
				if flag, _, _ := strings.Cut(word, "="); strings.HasPrefix(flag, "-") {
					wanted = append(wanted, "flag "+call[1]+" "+flag)
				}
			}
			for _, line := range wanted {
				if !slices.Contains(surface, line) {
					t.Errorf("%s: there is no %s", b.where, line)
				}
			}
		}
		for _, path := range ownPath.FindAllString(b.text, -1) {
			if _, err := os.Stat(filepath.Join("..", strings.TrimSuffix(strings.TrimSpace(path), "..."))); err != nil {
				t.Errorf("%s: %v", b.where, err)
			}
		}
	}
}
