//go:build unix

package spec

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// plant makes files in a new working directory. A content that starts with "->" makes a symbolic link.
func plant(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	for name, content := range files {
		must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		if target, isLink := strings.CutPrefix(content, "->"); isLink {
			must(t, os.Symlink(target, name))
		} else {
			must(t, os.WriteFile(name, []byte(content), 0o644))
		}
	}
}

func capture(t *testing.T, dir string, names ...string) (taken []string, leftOut Omissions) {
	t.Helper()
	files, leftOut, err := CaptureFiles(dir, names...)
	must(t, err)
	for _, file := range files {
		taken = append(taken, file.Path)
	}
	slices.Sort(taken)
	return taken, leftOut
}

func TestTheVariantsOfAnEnvFileAreLeftOutButNotItsExample(t *testing.T) {
	plant(t, map[string]string{"job/.env.local": "", "job/lib/.env.production": "", "job/.env.example": "", "job/.environment": ""})
	taken, leftOut := capture(t, "job", ".")
	want := Omissions{{".env.local", "always"}, {"lib/.env.production", "always"}}
	if diff := cmp.Diff(want, leftOut) + cmp.Diff([]string{".env.example", ".environment"}, taken); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestADirectoryLeavesOutWhatIsPrivateOrIgnored(t *testing.T) {
	plant(t, map[string]string{
		".gitignore": "*.py\n", "secret": "", // above the repository
		"repo/.git/info/exclude": "notes\n", "repo/.gitignore": "*.pem\nbuild/\n*.bin\n",
		"repo/job/.substormignore": "!model.bin\n/docs\n.substormignore\n!.env\n",
		"repo/job/main.py":         "", "repo/job/model.bin": "", "repo/job/other.bin": "", "repo/job/notes": "", "repo/job/docs/a": "",
		"repo/job/.env": "", "repo/job/.venv/lib": "", "repo/job/lib/.env": "", "repo/job/lib/__pycache__/a.pyc": "", "repo/job/lib/key.pem": "",
		"repo/job/build/out/app": "", "repo/job/build/out/key.pem": "",
		"repo/job/alias.py": "->main.py", "repo/job/settings": "->.env", "repo/job/app": "->build/out/app", "repo/job/outside": "->../../secret",
		"repo/job/gone.pem": "->nowhere",
	})
	taken, leftOut := capture(t, "repo/job", ".")
	want := Omissions{
		{".env", "always"}, {".substormignore", ".substormignore"}, {".venv", "always"}, {"app", ".gitignore"}, {"build", ".gitignore"},
		{"docs", ".substormignore"}, {"gone.pem", ".gitignore"}, {"lib/.env", "always"}, {"lib/__pycache__", "always"}, {"lib/key.pem", ".gitignore"},
		{"notes", ".git/info/exclude"}, {"other.bin", ".gitignore"}, {"outside", "a link out of the directory"}, {"settings", "always"},
	}
	if diff := cmp.Diff(want, leftOut) + cmp.Diff([]string{"alias.py", "main.py", "model.bin"}, taken); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	const summary = ".env, .venv, lib/.env, lib/__pycache__, settings (always); .substormignore, docs (.substormignore); " +
		"app, build, gone.pem, lib/key.pem, other.bin (.gitignore); notes (.git/info/exclude); outside (a link out of the directory)"
	if leftOut.String() != summary {
		t.Errorf("the summary is %s", leftOut)
	}

	taken, leftOut = capture(t, "repo/job", "lib", "lib/.env", "lib/key.pem", "outside", ".venv", "build/out")
	want = Omissions{{"lib/__pycache__", "always"}, {"build/out/key.pem", ".gitignore"}}
	if diff := cmp.Diff(want, leftOut) + cmp.Diff([]string{".venv/lib", "build/out/app", "lib/.env", "lib/key.pem", "outside"}, taken); diff != "" {
		t.Errorf("what is named (-want +got):\n%s", diff)
	}
}

func TestOutsideARepositoryTheSpecsOwnIgnoreFilesCount(t *testing.T) {
	plant(t, map[string]string{".gitignore": "a\n", "job/.gitignore": "b\n", "job/src/a": "", "job/src/b": ""})
	if taken, _ := capture(t, "job", "src"); !slices.Equal(taken, []string{"src/a"}) {
		t.Errorf("took %q", taken)
	}
}

func TestALongListOfOmissionsIsCutShort(t *testing.T) {
	const want = "a, a, a, a, a and 2 more (always)"
	if got := slices.Repeat(Omissions{{"a", "always"}}, 7).String(); got != want {
		t.Errorf("got %s", got)
	}
}

func TestAnIgnoreFileThatCannotBeFollowedIsAnError(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"save it as UTF-8": {".gitignore": "\xff\xfek\x00e\x00y\x00"},
		"at most 1Mi":      {".substormignore": strings.Repeat("a\n", 1<<20)},
	} {
		plant(t, files)
		if _, err := ReadFiles(".", "."); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestIgnoreFilesMeanWhatTheyMeanToGit(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	files := map[string]string{
		".gitignore": "\ufeff*.pem\r\n!keep.pem\n/top\nout/\n!out/back\ndata/*\n!data/small\na/**/z\n**/deep/x\nall/**\n" +
			"# comment\n\\#hash\n\\!bang\nspace\\ \ntrail  \n[a-c]1\n[!a]2\n[[:digit:]]3\n?4\nsub/mid\ngen\nx**y\n",
		"sub/.gitignore":     "!*.pem\n/own\n!gen\n*.log\n",
		"sub/in/.gitignore":  "*\n!*/\n!*.go\n",
		"sub/out/.gitignore": "!*\n",
	}
	for name := range strings.SplitSeq("key.pem|keep.pem|top|out/back|data/big|data/small|a/z|a/b/c/z|a/zz|deep/x|all/a/b|# comment|#hash|!bang|"+
		"space |space|trail|a1|d1|a2|b2|73|x3|é4|e4|mid|gen/a|own|a.log|xaay|x/y|in/a.go|in/a.c|in/d/b.go|file/out", "|") {
		for _, dir := range []string{"", "sub/", "other/"} {
			files[dir+name] = ""
		}
	}
	plant(t, files)
	git := func(stdin string, args ...string) []string {
		cmd := exec.Command("git", args...)
		cmd.Env, cmd.Stdin = []string{"HOME=" + t.TempDir(), "GIT_CONFIG_NOSYSTEM=1"}, strings.NewReader(stdin)
		out, err := cmd.Output()
		must(t, err)
		return strings.Split(string(out), "\x00")
	}
	git("", "init", "-q")
	all := slices.Sorted(maps.Keys(files))
	ignored := git(strings.Join(all, "\x00"), "check-ignore", "-z", "--stdin")
	for _, name := range []string{".", "sub", "other"} {
		want := slices.DeleteFunc(slices.Clone(all), func(path string) bool { return slices.Contains(ignored, path) || !isWithin(name, path) })
		taken, _ := capture(t, ".", name)
		if diff := cmp.Diff(want, taken); diff != "" {
			t.Errorf("%s (-git +taken):\n%s", name, diff)
		}
	}
}
