package framework

import (
	"errors"

	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/realis"
)

// Stand-ins for what is known only when a Framework runs.
const (
	renderedUID      = "00000000-0000-0000-0000-000000000000"
	renderedEndpoint = "controller.invalid:1"
)

// Render returns the Aurora jobs of a Framework's first attempt without sending
// them, the same every time. They have stand-ins for the UID and the controller's address.
func Render(f *Framework) ([]realis.Job, error) {
	f = withSampleName(f)
	if err := service.Complete(f); err != nil {
		return nil, err
	}
	f.Metadata.UID = renderedUID
	site := translate.Site{Endpoint: renderedEndpoint, Content: func(string) ([]byte, error) {
		return nil, errors.New("a file has no Content; render the Framework as it was submitted")
	}}
	var jobs []realis.Job
	for i := range f.Spec.TaskRoles {
		role := &f.Spec.TaskRoles[i]
		version := TaskVersion{Generation: 1, Digest: f.Spec.TaskDigest(role)}
		for first, size := 0, policy.SizeOfJobs(role); first < role.Tasks(); first += size {
			l := record.Launch{TaskRole: role.Name, FirstIndex: first, Count: min(size, role.Tasks()-first), Generation: 1, TaskVersion: version}
			l.Name = record.JobName(f.Metadata.Name, renderedUID, len(jobs), l)
			job, err := translate.Job(f, l, site)
			if err != nil {
				return nil, err
			}
			jobs = append(jobs, job)
		}
	}
	return jobs, nil
}
