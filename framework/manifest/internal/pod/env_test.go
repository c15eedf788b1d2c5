package pod

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

func from(values map[string]text) func(string) (text, bool) {
	return func(name string) (text, bool) {
		value, ok := values[name]
		return value, ok
	}
}

func TestExpandFollowsKubernetes(t *testing.T) {
	lookup := from(map[string]text{"A": "a", "REF": "$(A)", "EMPTY": ""})
	for input, want := range map[string]text{
		"$(A)-$(A)$(EMPTY)": "a-a",
		"$(REF)":            "$(A)",
		"$(NONE) $()":       "$(NONE) $()",
		"$$(A)":             "$(A)",
		"$$$(A)":            "$a",
		"$$$$(A)":           "$$(A)",
		"kill $$":           "kill $",
		"$(echo $$)":        "$(echo $$)",
		"$(A$(A))":          "$(A$(A))",
		"$((1+$(A)))":       "$((1+$(A)))",
		"$(A $$":            "$(A $",
		"$A ${A} \\$(A) $":  "$A ${A} \\a $",
		"é$é":               "é$é",
	} {
		if got := expand(input, lookup); got != want {
			t.Errorf("%q gives %q, want %q", input, got, want)
		}
	}
}

// Expanding what is known now, and the rest at run time, must give what Kubernetes gives in one pass.
func TestExpandingInTwoStepsChangesNothing(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"$", "$$", "(", ")", "$(", "A", "FC_X", "$(A)", "$(FC_X)", "$(FC_NONE)", " "})
	texts := rapid.Map(rapid.SliceOfN(pieces, 0, 8), func(s []string) string { return strings.Join(s, "") })
	rapid.Check(t, func(t *rapid.T) {
		value, arg := texts.Draw(t, "value"), texts.Draw(t, "arg")
		runTime := map[string]text{"FC_X": text(texts.Draw(t, "FC_X"))}
		want := expand(arg, from(map[string]text{"FC_X": runTime["FC_X"], "A": expand(value, from(runTime))}))

		c, m := converter{task: &spec.Task{}, opts: Options{Expanded: new(0)}}, &member{env: map[string]text{}}
		m.env["A"] = c.expand(m, "", value)
		if got := expand(c.expand(m, "", arg).escaped(), from(runTime)); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestVariablesSeeThoseBeforeThem(t *testing.T) {
	p := convert(t, one(`workingDir: /$(A), args: ["$(A) $(B) $$ $(HOME)"], env: [{name: A, value: 1.10}, {name: B, value: $(A)$(C)}, {name: C}, {name: A, value: $(A)!}]`)).Processes[0]
	same(t, spec.Process{
		Name: "c", Command: spec.Exec("x", "1.10! 1.10$(C) $ $(HOME)"), WorkingDir: "/$(A)",
		Env: map[string]string{"A": "1.10!", "B": "1.10$(C)", "C": ""},
	}, p)
}

func TestSubstormsVariablesWaitForRunTime(t *testing.T) {
	task, _, err := try(t, one(`workingDir: /$w, args: ["$(A)", "$$(FC_TASK_INDEX)", "$(FC_POD_NAME)", "$(TOKEN)"],
  env: [{name: A, value: "$$$(SUBSTORM_HOST):$(PORT_RPC)"}, {name: FC_POD_NAME, value: own}]`), spec.Task{EnvFromFile: map[string]string{"TOKEN": "/t"}}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	const address = "$$$(SUBSTORM_HOST):$(PORT_RPC)"
	same(t, spec.Process{
		Name: "c", ExpandVariables: true, WorkingDir: "/$$w",
		Command: spec.Exec("x", address, "$$(FC_TASK_INDEX)", "own", "$(TOKEN)"),
		Env:     map[string]string{"A": address, "FC_POD_NAME": "own"},
	}, task.Processes[0])
}

func TestFieldRef(t *testing.T) {
	warned := []string{"containers[0].env[0].valueFrom.fieldRef.fieldPath"}
	for field, c := range map[string]struct {
		want   string
		warned []string
	}{
		"metadata.name":                         {"$(FC_POD_NAME)", nil},
		"metadata.namespace":                    {"$(FC_FRAMEWORK_NAMESPACE)", nil},
		"spec.nodeName":                         {"$(SUBSTORM_HOST)", nil},
		"status.podIP":                          {"$(SUBSTORM_HOST)", warned},
		"metadata.labels['app']":                {"web", nil},
		"metadata.labels['none']":               {"", warned},
		"metadata.annotations['FC_TASK_INDEX']": {"$(FC_TASK_INDEX)", nil},
	} {
		task := convert(t, one(`env: [{name: A, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: "`+field+`"}}}]`), c.warned...)
		same(t, c.want, task.Processes[0].Env["A"])
	}
}

func TestExpansionIsBoundedAcrossTemplates(t *testing.T) {
	opts := Options{Expanded: new(yamldoc.MaxText - 1)}
	for _, wantErr := range []bool{false, true} {
		if _, _, err := try(t, one(""), spec.Task{}, opts); (err != nil) != wantErr {
			t.Errorf("got %v at %d bytes", err, *opts.Expanded)
		}
	}
}
