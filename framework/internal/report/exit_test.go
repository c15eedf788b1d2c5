package report

import (
	"testing"
	"time"
)

func TestAnExitIsDatedOnceEveryCommandHasSucceeded(t *testing.T) {
	for content, want := range map[string]time.Time{
		"":                          {},
		"1 main 100.25\n":           time.Unix(100, 250e6),
		"1 main 100,5\n":            time.Unix(100, 500e6),
		"1 main 100\n":              time.Unix(100, 0),
		"1 main 10":                 {},
		"2 a 100\n":                 {},
		"2 a 100\n2 a 101\n":        {},
		"2 b 102\nnoise\n2 a 101\n": time.Unix(102, 0),
	} {
		if got := ParseExit([]byte(content)); !got.Equal(want) {
			t.Errorf("%q gives %v, want %v", content, got, want)
		}
	}
}
