package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v3"

	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/spec"
)

const root = "../../.."

func published(t *testing.T, name string) []byte {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, "docs", name))
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// checker returns what an editor would say of a YAML document.
func checker(t *testing.T) func(document string) error {
	t.Helper()
	var s jsonschema.Schema
	if err := json.Unmarshal(published(t, "spec.schema.json"), &s); err != nil {
		t.Fatal(err)
	}
	resolved, err := s.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	return func(document string) error {
		var value any
		if err := yaml.Unmarshal([]byte(document), &value); err != nil {
			t.Fatal(err)
		}
		return resolved.Validate(value)
	}
}

func TestThePublishedReferenceIsThatOfTheCode(t *testing.T) {
	for name, generate := range generators {
		text, err := generate(root)
		if err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(text, published(t, name)) {
			t.Errorf("docs/%s is out of date: run go generate ./docs", name)
		}
	}
}

func TestEveryFieldValueAndParameterHasAMeaning(t *testing.T) {
	for _, name := range []string{"spec.md", "api-reference.md"} {
		_, page, _ := strings.Cut(string(published(t, name)), "| Meaning |")
		for line := range strings.Lines(page) {
			if strings.HasSuffix(line, "|  |\n") {
				t.Errorf("docs/%s needs a comment for %s", name, line)
			}
		}
	}
}

func TestCommentsArePutInTheWordsOfAFile(t *testing.T) {
	src, err := readSource(root, "framework/spec")
	if err != nil {
		t.Fatal(err)
	}
	fields := jsonFields(reflect.TypeFor[spec.FrameworkSpec]())
	for comment, want := range map[string]string{
		"RestartScope is RestartTask when empty.":        "`restartScope` is `Task` when unset.",
		"A TaskRole ends after RunPolicy.BackoffLimit.":  "A task role ends after `backoffLimit`.",
		"Aurora has the role, and Aurora runs the jobs.": "`aurora` has the role, and Aurora runs the jobs.",
		`Write "Queue" or ${trialSpec.APIVersion}.`:      `Write "Queue" or ${trialSpec.APIVersion}.`,
	} {
		if got := src.inFileWords(comment, fields); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTheSchemaTakesTheExamples(t *testing.T) {
	check, kinds := checker(t), map[string]bool{}
	paths, _ := filepath.Glob("../../../examples/*/*.yaml")
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for document := range strings.SplitSeq(string(text), "\n---\n") {
			var head struct {
				APIVersion string `yaml:"apiVersion"`
				Kind       string
			}
			if err := yaml.Unmarshal([]byte(document), &head); err != nil || head.APIVersion != "substorm/v1" {
				continue
			}
			kinds[head.Kind] = true
			if err := check(document); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
	if !kinds["Framework"] || !kinds["Experiment"] {
		t.Errorf("the examples have only %v", kinds)
	}
}

func TestTheSchemaAgreesWithTheReader(t *testing.T) {
	check := checker(t)
	for task, valid := range map[string]bool{
		`{command: "true"}`:                  true,
		`{command: [sleep, 1]}`:              true,
		`{image: a, processes: [{name: a}]}`: true,
		`{command: a, env: {PORT: 80, FAST: true}, resources: {cpu: 0.5, memory: 1Gi}}`: true,
		`{command: a, constraints: {host: "limit:1", rack: {values: [a]}}}`:             true,
		`{command: a, fetch: [http://files/a, {uri: http://files/b, extract: true}]}`:   true,
		`{processes: [{name: a, command: a}, {name: b, command: b}], order: []}`:        true,
		`{pod: {spec: {containers: [{name: a, image: b, command: [c]}]}}}`:              true,

		`{comand: a}`:                                     false,
		`{command: {a: b}}`:                               false,
		`{command: a, resources: {ram: 1Gi}}`:             false,
		`{command: a, ports: rpc}`:                        false,
		`{command: a, retryPolicy: {maxRetryCount: 1.5}}`: false,
		`{processes: [{command: a}]}`:                     false,
		`{command: a}, dependsOn: [{role: a, state: Up}]`: false,
	} {
		document := "{apiVersion: substorm/v1, kind: Framework, x-a: 1, metadata: {name: a}, spec: {taskRoles: [{name: a, task: " + task + "}]}}"
		_, readErr := manifest.Read(strings.NewReader(document), "a.yaml", manifest.Options{})
		if schemaErr := check(document); (readErr == nil) != valid || (schemaErr == nil) != valid {
			t.Errorf("%s: want valid=%v; the reader says %v, and the schema %v", task, valid, readErr, schemaErr)
		}
	}
}
