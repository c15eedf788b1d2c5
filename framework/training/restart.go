package training

import "github.com/substorm-dev/substorm/framework/spec"

// RestartPolicy says which endings of a task do not fail the job. Since a restarted task has
// a new address, a failure restarts every task of the job, unless its kind says otherwise.
// Exit code 210 is never retried, and RunPolicy.BackoffLimit bounds all restarts. Without it they have no limit.
type RestartPolicy string

const (
	// Never fails the job with the task, even one that Aurora lost or preempted.
	Never RestartPolicy = "Never"
	// OnFailure restarts after any failure.
	OnFailure RestartPolicy = "OnFailure"
	// Always also runs a task again, alone, when it succeeds.
	Always RestartPolicy = "Always"
	// ExitCode fails the job on codes 1 to 127, and restarts after any other failure.
	ExitCode RestartPolicy = "ExitCode"
)

// restartBy gives a TaskRole the retry policy and failure rules that mean policy.
//
// The retry policy is fancy so that a job that Aurora refuses is not sent for ever. A rule then
// takes the Permanent attribute from the failures that Kubeflow retries, such as a memory kill.
func (b *builder) restartBy(path string, r *spec.TaskRole, policy RestartPolicy) {
	retry, only := &r.Task.RetryPolicy, []string{r.Name}
	b.require(!retry.FancyRetryPolicy && retry.MaxRetryCount == 0, path, "takes the place of the task's retryPolicy, which may set only delays")
	switch policy {
	case Never:
		return
	case OnFailure:
		retry.MaxRetryCount = spec.RetryUntilSuccess
	case Always:
		retry.MaxRetryCount = spec.RetryAlways
	case ExitCode:
		retry.MaxRetryCount = spec.RetryUntilSuccess
		fatal := spec.FailureRule{TaskRoles: only, Attributes: []spec.Attribute{spec.Permanent}}
		for code := 1; code < 128; code++ {
			fatal.ExitCodes = append(fatal.ExitCodes, code)
		}
		b.Spec.FailureRules = append(b.Spec.FailureRules, fatal)
	default:
		b.require(false, path, "must be Never, OnFailure, Always or ExitCode, not %.60q", policy)
	}
	retry.FancyRetryPolicy = true
	b.Spec.FailureRules = append(b.Spec.FailureRules, spec.FailureRule{TaskRoles: only, Message: ".*"})
}
