package docs

import (
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/realis/jobfile"
)

const (
	someFramework = `{apiVersion: substorm/v1, kind: Framework, metadata: {name: a}, spec: {barrier: {}, taskRoles: [
  {name: worker, task: {command: "true", ports: [rpc]}}, {name: master, task: {command: "true", ports: [rpc]}}]}}`
	someExperiment = "examples/specs/experiment.yaml"
)

// completed returns a whole spec that has a part at the given place.
func completed(t *testing.T, part, place string) string {
	t.Helper()
	frame := someFramework
	if place == "experiment" {
		frame = read(t, someExperiment)
	}
	var whole, given map[string]any
	if err := yaml.Unmarshal([]byte(frame), &whole); err != nil {
		t.Fatal(err)
	}
	if err := yaml.Unmarshal([]byte(part), &given); err != nil {
		t.Fatal(err)
	}
	spec := whole["spec"].(map[string]any)
	role := func() map[string]any { return spec["taskRoles"].([]any)[0].(map[string]any) }
	switch place {
	case "top":
		merge(whole, given)
	case "spec", "experiment":
		merge(spec, given)
	case "role":
		merge(role(), given)
	case "task":
		merge(role()["task"].(map[string]any), given)
	default:
		t.Fatalf("there is no place %q", place)
	}
	text, err := yaml.Marshal(whole)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func merge(into, from map[string]any) {
	for key, value := range from {
		old, wasMap := into[key].(map[string]any)
		if inner, isMap := value.(map[string]any); isMap && wasMap {
			merge(old, inner)
		} else {
			into[key] = value
		}
	}
}

func TestSpecsAndQueueFilesAreValid(t *testing.T) {
	for _, b := range blocksIn(t, "yaml") {
		text := b.text
		if b.options["at"] == "job" {
			if _, err := jobfile.Read(strings.NewReader(text), b.where); err != nil {
				t.Error(err)
			}
			continue
		}
		if place, isPart := b.options["at"]; isPart {
			text = completed(t, text, place)
		}
		if strings.HasPrefix(text, "partitions:") {
			if _, _, err := manifest.ReadQueues(strings.NewReader(text), b.where); err != nil {
				t.Error(err)
			}
			continue
		}
		files := "../examples/training"
		if b.options["at"] == "experiment" {
			files = "../examples/specs"
		}
		documents, err := manifest.Read(strings.NewReader(text), b.where, manifest.Options{Dir: files, VolumeRoot: "/volumes", SecretRoot: "/secrets"})
		for i := 0; i < len(documents) && err == nil; i++ {
			if f := documents[i].Framework; f != nil {
				err = documents[i].Locate(framework.Validate(f))
			}
		}
		if err != nil {
			t.Error(err)
		}
	}
}
