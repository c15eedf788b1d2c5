package docs

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// inSource returns what the first group of pattern matches in a file, each text once.
func inSource(t *testing.T, path, pattern string) (names []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(read(t, path), -1) {
		names = append(names, match[1])
	}
	if len(names) == 0 {
		t.Fatalf("%s has no %s", path, pattern)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// wantNamed checks that each name stands as a word in the inline code of one of the pages.
func wantNamed(t *testing.T, names []string, paths ...string) {
	t.Helper()
	var words []string
	for _, path := range paths {
		for _, code := range regexp.MustCompile("`[^`]+`").FindAllString(readPage(t, path).prose, -1) {
			words = append(words, strings.Fields(strings.Trim(code, "`"))...)
		}
	}
	for _, name := range names {
		if !slices.Contains(words, name) {
			t.Errorf("%s is not in %s", name, strings.Join(paths, " or "))
		}
	}
}

func TestEveryMetricOfServeIsDescribed(t *testing.T) {
	for _, source := range []string{"framework/telemetry/metrics.go", "cmd/substorm/internal/cli/health.go"} {
		for _, name := range inSource(t, source, `(?:gauge|counter|phases)\("(?:substorm_)?(\w+)"`) {
			if !regexp.MustCompile("`(substorm_)?" + name + "`").MatchString(read(t, "docs/team.md")) {
				t.Errorf("%s is not in docs/team.md", name)
			}
		}
	}
}
