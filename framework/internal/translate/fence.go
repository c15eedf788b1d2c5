package translate

import (
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/thermos"
)

const fenceDocument = `{"task":{"processes":[{"name":"fence","cmdline":"true"}],"resources":{"cpu":0.01,"ram":16777216,"disk":16777216}}}`

// Fence returns a cron template that does nothing. While Aurora has it, createJob
// fails on its key, so a request that is still on its way can no longer land.
func Fence(key realis.JobKey) realis.Job {
	return realis.Job{
		Key:       key,
		Instances: 1,
		// The rarest date there is. Aurora refuses one that never comes.
		CronSchedule:  "0 0 29 2 *",
		CronCollision: realis.CronCancelNew,
		Task: realis.TaskConfig{
			Resources:   realis.Resources{CPU: 0.01, RAMMB: 16, DiskMB: 16},
			MaxFailures: 1,
			Executor:    realis.Executor{Name: thermos.ExecutorName, Data: fenceDocument},
		},
	}
}

const (
	metadataFence = "substorm.fence"
	fenceNote     = "keeps a late createJob from landing, and may be removed after "
)

// FenceLabels tell whoever finds a Fence at Aurora what it is, whose it is, and when it has done its work.
func FenceLabels(of *spec.Metadata, due time.Time) map[string]string {
	return map[string]string{
		metadataFence:     fenceNote + due.UTC().Format(time.RFC3339),
		metadataFramework: of.Namespace + "/" + of.Name,
		"substorm.user":   of.User,
	}
}

// Owner is what a job at Aurora says of the Framework that it was made for.
type Owner struct {
	// Key is the Framework's namespace/name, and UID as much of its UID as the job's name has.
	Key, UID string
	// FenceDue is set for a Fence. It is when the Fence may be removed.
	FenceDue time.Time
}

// OwnerOf reads back what Labels or FenceLabels wrote. It returns false for a job that Substorm did not make.
func OwnerOf(job realis.Job) (Owner, bool) {
	labels, name := job.Task.Metadata, job.Key.Name
	owner := Owner{Key: labels[metadataFramework], UID: name[strings.LastIndexByte(name, '.')+1:]}
	_, ours := record.JobNumber(name)
	if job.CronSchedule != "" {
		var err error
		owner.FenceDue, err = time.Parse(time.RFC3339, strings.TrimPrefix(labels[metadataFence], fenceNote))
		ours = ours && err == nil
	}
	return owner, ours && owner.Key != ""
}
