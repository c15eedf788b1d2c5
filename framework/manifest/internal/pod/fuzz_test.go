package pod

import (
	"regexp"
	"testing"

	"github.com/substorm-dev/substorm/framework/spec"
)

// What is expanded now, and the rest at run time, must come to what Kubernetes's rule gives in one pass.
func FuzzExpand(f *testing.F) {
	f.Add("$(FC_X)$", "$(A)(FC_X) $$(A) $(FC_NONE) $(A$(A)) $(", "$(A)$$")
	rule := regexp.MustCompile(`\$\$|\$\([^)]*\)`)
	byRule := func(s string, values map[string]text) text {
		return text(rule.ReplaceAllStringFunc(s, func(match string) string {
			if match == "$$" {
				return "$"
			}
			if value, ok := values[match[2:len(match)-1]]; ok {
				return string(value)
			}
			return match
		}))
	}
	f.Fuzz(func(t *testing.T, value, arg, atRunTime string) {
		later := map[string]text{"FC_X": text(atRunTime)}
		want := byRule(arg, map[string]text{"FC_X": later["FC_X"], "A": byRule(value, later)})
		c, m := converter{task: &spec.Task{}, opts: Options{Expanded: new(0)}}, &member{env: map[string]text{}}
		m.env["A"] = c.expand(m, "", value)
		if got := byRule(c.expand(m, "", arg).escaped(), later); !c.failed() && got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
