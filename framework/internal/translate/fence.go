package translate

import (
	"time"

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

// FenceLabels tell whoever finds a Fence at Aurora what it is, whose it is, and when it has done its work.
func FenceLabels(of *spec.Metadata, due time.Time) map[string]string {
	return map[string]string{
		"substorm.fence":  "keeps a late createJob from landing, and may be removed after " + due.UTC().Format(time.RFC3339),
		metadataFramework: of.Namespace + "/" + of.Name,
		"substorm.user":   of.User,
	}
}
