package cli

import (
	"encoding"
	"flag"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/doctor"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/framework/strays"
	"github.com/substorm-dev/substorm/realis"
)

var writeSurface = flag.Bool("write-surface", false, "rewrite testdata/surface.txt and docs/cli.md")

// The file lists what users' scripts and specs rely on, and what the Go compiler cannot
// see. The compatibility check refuses a change that takes a released line out of it.
func TestTheSurfaceIsListed(t *testing.T) {
	var lines []string
	for _, cmd := range (&app{stdout: io.Discard, stderr: io.Discard}).rootCommand().Commands() {
		if cmd.IsAdditionalHelpTopicCommand() {
			continue
		}
		lines = append(lines, "command "+cmd.Name())
		add := func(f *pflag.Flag) {
			lines = append(lines, fmt.Sprintf("flag %s --%s", cmd.Name(), f.Name))
			if f.Shorthand != "" {
				lines = append(lines, fmt.Sprintf("flag %s -%s", cmd.Name(), f.Shorthand))
			}
		}
		cmd.LocalFlags().VisitAll(add)
		cmd.InheritedFlags().VisitAll(add)
		for _, group := range cmd.Commands() {
			subs := group.Commands()
			if cmd.Name() == "token" { // whose commands are in no group
				subs = append(subs, group)
			}
			for _, sub := range subs {
				name := strings.TrimPrefix(sub.CommandPath(), "substorm ")
				lines = append(lines, "command "+name)
				sub.LocalFlags().VisitAll(func(f *pflag.Flag) { lines = append(lines, fmt.Sprintf("flag %s --%s", name, f.Name)) })
			}
		}
	}
	seen := map[reflect.Type]bool{}
	for _, root := range []any{
		spec.Framework{}, spec.History{}, spec.MetricsStatus{}, spec.Experiment{}, spec.Trial{},
		framework.QueueTree{}, framework.LogLine{}, framework.TaskProcesses{}, framework.EndpointChange{},
		realis.Job{}, realis.JobStatus{}, realis.JobDiff{}, realis.LogLine{}, strays.Framework{},
		doctor.Report{}, explain.Explanation{},
	} {
		lines = append(lines, jsonFields(reflect.TypeOf(root), seen)...)
	}
	slices.Sort(lines)
	wantGenerated(t, "testdata/surface.txt", strings.Join(lines, "\n")+"\n")
}

func wantGenerated(t *testing.T, path, got string) {
	t.Helper()
	if *writeSurface {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("%s is out of date; run go generate ./docs:\n%s", path, diff)
	}
}

func jsonFields(t reflect.Type, seen map[reflect.Type]bool) (lines []string) {
	switch kind := t.Kind(); {
	case seen[t], t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
	case kind == reflect.Pointer, kind == reflect.Slice, kind == reflect.Map:
		return jsonFields(t.Elem(), seen)
	case kind == reflect.Struct:
		seen[t] = true
		for field := range t.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
				lines = append(lines, fmt.Sprintf("field %s %s", strings.NewReplacer("service.", "framework.", "queueing.", "queue.").Replace(t.String()), name))
			}
			if field.IsExported() {
				lines = append(lines, jsonFields(field.Type, seen)...)
			}
		}
	}
	return lines
}
