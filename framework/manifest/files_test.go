package manifest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestScriptsFromWindowsStayAsTheyAreWithAWarning(t *testing.T) {
	for _, c := range []struct {
		name, content string
		mode          os.FileMode
		want          []string
	}{
		{"run.sh", "set -e\r\n", 0o600, []string{"f.yaml:9: " + taskPath + ".files: run.sh has Windows line ends"}},
		{"train.py", "#!/usr/bin/env python3\r\n", 0o700, []string{"save it with LF"}},
		{"run", "\ufeff#!/bin/sh\n", 0o700, []string{"byte-order mark"}},
		{"run.sh", "\xff\xfes\x00", 0o600, []string{"byte-order mark"}},
		{"train.py", "#!/usr/bin/env python3\r\n", 0o600, nil},
		{"data.csv", "\ufeffa,b\r\n", 0o700, nil},
		{"run.sh", "#!/bin/sh\nprintf '\r\n'", 0o700, nil},
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, c.name), []byte(c.content), c.mode); err != nil {
			t.Fatal(err)
		}
		d := readOne(t, withTask("command: x", "files: ["+c.name+"]"), Options{Dir: dir})
		wantWarnings(t, d, c.want...)
		same(t, c.content, string(firstTask(d).Files[0].Content))
	}
	_, err := Read(strings.NewReader(withTask("command: x", `files: [src\a.py]`)), "f", Options{Dir: t.TempDir()})
	wantError(t, err, "f:9:", "forward slashes")
}
