package secreturl

import "testing"

func TestRedact(t *testing.T) {
	for url, want := range map[string]string{
		"https://host/a@1/b":          "https://host/a@1/b",
		"https://me:p@w@host/a?sig=x": "https://...@host/a?...",
		"hdfs://token@host":           "hdfs://...@host",
		"/data/what?":                 "/data/what?",
		"file:///data/what?":          "file:///data/what?",
	} {
		if got := Redact(url); got != want {
			t.Errorf("%s: got %s, want %s", url, got, want)
		}
	}
}
