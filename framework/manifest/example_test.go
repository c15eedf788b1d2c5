package manifest_test

import (
	"errors"
	"fmt"
	"strings"

	"github.com/substorm-dev/substorm/framework/manifest"
)

func ExampleReadFile() {
	documents, err := manifest.ReadFile("testdata/native.yaml", manifest.Options{})
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, d := range documents {
		fmt.Println(d.Framework.Key())
		for _, warning := range d.Warnings {
			fmt.Println("warning:", warning)
		}
		for _, note := range d.Notes {
			fmt.Println("note:", note.Message)
		}
	}
	// Output:
	// research/word-count
	// note: each task gets the default cpu 1, memory 1Gi, disk 1Gi
}

func ExampleRead() {
	const upload = `apiVersion: substorm/v1
kind: Framework
metadata: {name: hello}
spec:
  taskRoles:
  - name: worker
    task:
      comand: echo hello
`
	_, err := manifest.Read(strings.NewReader(upload), "upload", manifest.Options{NoLocalFiles: true})
	fmt.Println(err)
	// Output:
	// upload:8: spec.taskRoles[0].task.comand: unknown field; did you mean "command"?
}

func ExampleError_Faults() {
	const text = `apiVersion: batch/v1
kind: Job
metadata: {name: report}
spec:
  backofLimit: 2
  activeDeadlineSeconds: 0
  template: {spec: {containers: [{name: main, command: [make]}]}}
`
	_, err := manifest.Read(strings.NewReader(text), "job.yaml", manifest.Options{})
	if file, ok := errors.AsType[*manifest.Error](err); ok {
		for _, fault := range file.Faults() {
			fmt.Println(fault)
		}
	}
	// Output:
	// job.yaml:5: spec.backofLimit: unknown field; did you mean "backoffLimit"?
	// job.yaml:6: spec.activeDeadlineSeconds: must be from 1 to 315360000, not 0
}
