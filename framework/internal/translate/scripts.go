package translate

import (
	"embed"
	"maps"
	"strings"
	"sync"
)

// The scripts are fragments, put together for each process from those that it needs. All
// their own variables and functions start with an underscore, and none is exported.
//
//go:embed scripts/*.sh
var scriptFiles embed.FS

// scripts has each fragment by its file's name.
var scripts = sync.OnceValue(func() map[string]string {
	files, _ := scriptFiles.ReadDir("scripts") // They are embedded.
	all := map[string]string{}
	for _, file := range files {
		all[file.Name()] = loadScript(file.Name())
	}
	return all
})

// loadScript returns a script without its comment lines and indentation, and
// with each line ". FILE" replaced by that script.
func loadScript(name string) string {
	source, err := scriptFiles.ReadFile("scripts/" + name)
	if err != nil {
		panic(err)
	}
	var lines []string
	for line := range strings.Lines(string(source)) {
		line = strings.TrimSpace(line)
		if included, ok := strings.CutPrefix(line, ". "); ok {
			lines = append(lines, loadScript(included))
		} else if line != "" && line[0] != '#' {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "\n")
}

// Fragments returns each script as it stands in a command line, by its file's name. The test kit plays them.
func Fragments() map[string]string { return maps.Clone(scripts()) }
