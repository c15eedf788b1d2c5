package policy_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the expected output of the scenarios")

// TestScenarios runs the stories in testdata. A story is paragraphs, each either a comment, or
// some commands with a line of four dashes and then what they lead to. See stage.do for the commands.
func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("there are no scenarios: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			s := newStage(t)
			paragraphs := strings.Split(strings.TrimSpace(string(text)), "\n\n")
			for i, paragraph := range paragraphs {
				commands, _, _ := strings.Cut(paragraph, "\n----")
				if strings.HasPrefix(paragraph, "#") {
					continue
				}
				paragraphs[i] = commands + "\n----\n" + s.play(commands)
				if paragraphs[i] != paragraph && !*update {
					t.Fatalf("%s has:\n%s\n\nand the policy gives:\n%s\n\nIf that is right, run this test with -update.", path, paragraph, paragraphs[i])
				}
			}
			if !*update {
				return
			}
			if err := os.WriteFile(path, []byte(strings.Join(paragraphs, "\n\n")+"\n"), 0o600); err != nil {
				t.Fatal(err)
			}
		})
	}
}
