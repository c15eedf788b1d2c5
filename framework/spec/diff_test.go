package spec_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/substorm-dev/substorm/framework/spec"
)

func TestDiffNamesEachFieldThatDiffers(t *testing.T) {
	old := &spec.Framework{Spec: spec.FrameworkSpec{TaskRoles: []spec.TaskRole{
		{Name: "prep", Task: spec.Task{Command: spec.Shell("a > b")}},
		{Name: "train", Task: spec.Task{Env: map[string]string{"LR": "0.02"}, Files: []spec.File{{Path: "t.py", SHA256: "1"}}}},
	}}}
	for want, edit := range map[string]func(*spec.Framework){
		`[]`: func(f *spec.Framework) { f.Metadata.Generation = 7 },
		`[metadata.labels.team: (not set) -> "red"]`:             func(f *spec.Framework) { f.Metadata.Labels = map[string]string{"team": "red"} },
		`[spec.taskRoles[1].task.env.LR: "0.02" -> (not set)]`:   func(f *spec.Framework) { f.Spec.TaskRoles[1].Task.Env = nil },
		`[spec.taskRoles[0].task.command: "a > b" -> ["a","<"]]`: func(f *spec.Framework) { f.Spec.TaskRoles[0].Task.Command = spec.Exec("a", "<") },
		`[spec.taskRoles[1].task.files[0].sha256: "1" -> "2"]`:   func(f *spec.Framework) { f.Spec.TaskRoles[1].Task.Files[0].SHA256 = "2" },
		`[spec.taskRoles: ["prep","train"] -> ["train","prep"]]`: func(f *spec.Framework) { slices.Reverse(f.Spec.TaskRoles) },
		`[spec.barrier: (not set) -> {}]`:                        func(f *spec.Framework) { f.Spec.Barrier = &spec.Barrier{} },
		`[spec.taskRoles[0]: (not set) -> {"name":"first","task":{}}]`: func(f *spec.Framework) {
			f.Spec.TaskRoles = slices.Insert(f.Spec.TaskRoles, 0, spec.TaskRole{Name: "first"})
		},
	} {
		next := old.Clone()
		edit(next)
		if got := fmt.Sprint(next.Diff(old)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
