package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
)

func TestManyKeptStagesTakeOneLine(t *testing.T) {
	plan := &framework.RetryPlan{Action: framework.PlanNewRun}
	for i := range 41 {
		plan.Parts = append(plan.Parts, framework.RetryPart{Stage: fmt.Sprint("s", i), RetryChoice: spec.RetryChoice{Fate: spec.FateKept}})
	}
	plan.Parts[7].Fate = spec.FateRuns
	r := retrier{runner: &runner{app: &app{}}, latest: &spec.Pipeline{}}
	lines := r.describeRetry(plan)
	if len(lines) != 3 || !strings.Contains(lines[1], "keeps  40 stages") || !strings.Contains(lines[2], "runs   stage s7") {
		t.Errorf("the plan is %q", lines)
	}
}
