package exchanges

import (
	"bytes"
	"testing"
)

func TestEveryStepHasWhatItsKindNeeds(t *testing.T) {
	all := All()
	if len(all) != 37 {
		t.Fatalf("%d scenarios, want 37", len(all))
	}
	for _, s := range all {
		for _, step := range s.Steps {
			complete := map[Kind]bool{
				RPC:        bytes.HasPrefix(step.Request, []byte(`[1,"`+step.Method+`",1,`)) && len(step.Reply) > 0,
				Event:      step.Event != "",
				Wait:       step.Job != "" && step.Instances != nil,
				WaitUpdate: step.UpdateStatus != "",
				WaitHost:   step.Host != "" && step.Mode != "",
				Sleep:      step.Ms > 0,
				HTTP:       step.Verb != "" && step.Status >= 200,
			}
			if !complete[step.Kind] {
				t.Errorf("%s:%d: incomplete %s step", s.Name, step.Line, step.Kind)
			}
		}
	}
	if n := len(ZooKeeper().Dumps); n != 6 {
		t.Errorf("%d ZooKeeper dumps, want 6", n)
	}
}
