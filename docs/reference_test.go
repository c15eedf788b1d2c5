package docs

import (
	"regexp"
	"slices"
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

func TestEveryMetricOfServeIsDescribed(t *testing.T) {
	for _, source := range []string{"framework/telemetry/metrics.go", "cmd/substorm/internal/cli/health.go"} {
		for _, name := range inSource(t, source, `(?:gauge|counter|phases)\("(?:substorm_)?(\w+)"`) {
			if !regexp.MustCompile("`(substorm_)?" + name + "`").MatchString(read(t, "docs/team.md")) {
				t.Errorf("%s is not in docs/team.md", name)
			}
		}
	}
}
