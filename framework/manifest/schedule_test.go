package manifest_test

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/spec"
)

const cronJob = `apiVersion: batch/v1
kind: CronJob
metadata: {name: backup, namespace: team}
spec:
  schedule: "30 2 * * MON"
  timeZone: Asia/Tokyo
  startingDeadlineSeconds: 0
  concurrencyPolicy: Replace
  suspend: true
  successfulJobsHistoryLimit: 0
  failedJobsHistoryLimit: 5
  jobTemplate:
    metadata: {name: ignored, labels: {app: backup}}
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: main, command: [./backup]}]
`

func TestACronJobIsReadAsASchedule(t *testing.T) {
	for _, version := range []string{"batch/v1", "batch/v1beta1"} {
		documents, err := manifest.Read(strings.NewReader(strings.Replace(cronJob, "batch/v1", version, 1)), "f.yaml", manifest.Options{})
		if err != nil {
			t.Fatal(err)
		}
		s := documents[0].Schedule
		want := spec.ScheduleSpec{
			Schedule: "30 2 * * MON", TimeZone: "Asia/Tokyo", StartingDeadlineSeconds: new(0), ConcurrencyPolicy: spec.ConcurrencyReplace, Suspend: true,
			SuccessfulJobsHistoryLimit: new(0), FailedJobsHistoryLimit: new(5), ExecutionType: spec.ExecutionStart, Template: s.Spec.Template,
		}
		if !reflect.DeepEqual(s.Spec, want) || s.Key() != "team/backup" || s.Spec.Template.Framework.Metadata.Labels["app"] != "backup" {
			t.Errorf("%s: got %+v", version, s)
		}
	}
}

func TestACronJobsFaultsHaveItsOwnLinesAndFields(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"MON", "7", "f.yaml:5: spec.schedule: "},
		{`  schedule: "30 2 * * MON"` + "\n", "", "spec.schedule: is missing"},
		{"Tokyo", "Kyoto", "f.yaml:6: spec.timeZone: "},
		{"Never", "Sometimes", "f.yaml:17: spec.jobTemplate.spec.template.spec.restartPolicy: "},
		{"batch/v1", "batch/v2", "f.yaml:1: apiVersion: "},
	} {
		_, err := manifest.Read(strings.NewReader(strings.Replace(cronJob, c.old, c.new, 1)), "f.yaml", manifest.Options{})
		if e, ok := errors.AsType[*manifest.Error](err); !ok || !strings.Contains(e.Error(), c.want) || len(e.Faults()) != 1 {
			t.Errorf("with %q: got %v, want only %q", c.new, err, c.want)
		}
	}
}
