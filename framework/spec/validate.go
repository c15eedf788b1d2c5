package spec

import (
	"math"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/internal/lazy"
)

const (
	maxTasks        = 250_000
	maxTaskRoles    = 1000
	maxFailureRules = 1000
	maxTasksPerJob  = 4000 // Aurora's default limit
	maxSeconds      = 10 * 365 * 24 * 3600
)

var (
	objectName = nameRule{lazy.Regexp(`^[A-Za-z0-9][A-Za-z0-9-]*$`), 63, "at most 63 letters, digits and hyphens, and not start with a hyphen"}
	dottedName = nameRule{lazy.Regexp(`^[A-Za-z0-9][A-Za-z0-9.-]*$`), 63, "at most 63 letters, digits, dots and hyphens, and start with a letter or digit"}
	auroraName = nameRule{lazy.Regexp(`^[\w.-]+$`), 255, "at most 255 letters, digits, underscores, dots and hyphens"}
	queuePath  = nameRule{lazy.Regexp(`^[\w:#/@.-]+$`), 1000, "the name or path of a queue, such as root.research"}

	executionOrder = []ExecutionType{ExecutionCreate, ExecutionStart, ExecutionStop}
)

// Validate returns the first thing wrong with the Framework as a *FieldError, or
// nil. Fields that have a default may be unset.
func (f *Framework) Validate() error { return firstOf(f.Faults()) }

// Faults returns the things of which Validate gives the first, up to a hundred.
func (f *Framework) Faults() []*FieldError {
	var c checker
	c.require(f.APIVersion == "" || f.APIVersion == APIVersion, "apiVersion", "must be %s, not %q", APIVersion, f.APIVersion)
	c.require(f.Kind == "" || f.Kind == KindFramework, "kind", "must be %s, not %q", KindFramework, f.Kind)
	c.objectName(&f.Metadata, dottedName)
	c.request(&f.Metadata)
	if f.Metadata.Namespace != "" {
		c.name("metadata.namespace", f.Metadata.Namespace, objectName)
	}

	s := &f.Spec
	c.containerRuntime("spec.aurora.containerRuntime", s.Aurora.ContainerRuntime)
	for _, field := range [][2]string{{"role", s.Aurora.Role}, {"environment", s.Aurora.Environment}, {"tier", s.Aurora.Tier}} {
		if field[1] != "" {
			c.name("spec.aurora."+field[0], field[1], auroraName)
		}
	}
	c.require(s.ExecutionType == "" || slices.Contains(executionOrder, s.ExecutionType),
		"spec.executionType", "must be Create, Start or Stop, not %q", s.ExecutionType)
	if s.Queue != "" {
		c.name("spec.queue", s.Queue, queuePath)
	}
	c.retryPolicy("spec.retryPolicy", s.RetryPolicy)
	c.between("spec.runPolicy.activeDeadlineSeconds", s.RunPolicy.ActiveDeadlineSeconds, 1, maxSeconds)
	c.between("spec.runPolicy.backoffLimit", s.RunPolicy.BackoffLimit, 0, math.MaxInt32)
	c.require(slices.Contains([]BackoffRule{"", BackoffReached, BackoffExceeded, BackoffFailures}, s.RunPolicy.BackoffRule),
		"spec.runPolicy.backoffRule", "must be Reached, Exceeded or Failures, not %q", s.RunPolicy.BackoffRule)
	c.require(s.RunPolicy.BackoffRule != BackoffFailures || !s.isRetriedWhole(), "spec.runPolicy.backoffRule",
		"Failures counts the failures of single tasks, so it cannot be combined with a gang or with spec.retryPolicy")
	c.between("spec.runPolicy.finishTimeoutSeconds", s.RunPolicy.FinishTimeoutSeconds, 0, maxSeconds)
	c.between("spec.runPolicy.ttlSecondsAfterFinished", s.RunPolicy.TTLSecondsAfterFinished, 0, maxSeconds)
	c.require(s.RestartScope == "" || s.RestartScope == RestartTask || s.RestartScope == RestartGang,
		"spec.restartScope", "must be Task or Gang, not %q", s.RestartScope)
	if s.Barrier != nil {
		c.between("spec.barrier.timeoutSeconds", s.Barrier.TimeoutSeconds, 1, 86_000)
	}
	c.sharedDir(s.SharedDir)

	c.require(len(s.TaskRoles) > 0, "spec.taskRoles", "needs at least one task role")
	c.require(len(s.TaskRoles) <= maxTaskRoles, "spec.taskRoles", "has %d task roles; the limit is %d", len(s.TaskRoles), maxTaskRoles)
	c.require(len(s.FailureRules) <= maxFailureRules, "spec.failureRules", "has %d rules; the limit is %d", len(s.FailureRules), maxFailureRules)
	if len(s.TaskRoles) == 0 || len(s.TaskRoles) > maxTaskRoles || len(s.FailureRules) > maxFailureRules {
		return c.all
	}
	c.taskRoles(s)
	c.dependencies(s)
	for i, rule := range s.FailureRules {
		c.failureRule(item("spec.failureRules", i), rule)
	}
	if s.Metrics != nil {
		c.metrics(s.Metrics, s)
	}
	return c.all
}

func (c *checker) sharedDir(dir string) {
	c.text("spec.sharedDir", dir)
	c.require(dir == "" || strings.HasPrefix(dir, "/"), "spec.sharedDir", "must be an absolute path, not %q", dir)
}

func (c *checker) retryPolicy(path string, p RetryPolicy) {
	c.require(p.MaxRetryCount >= RetryAlways, path+".maxRetryCount",
		"must be 0 or more, -1 (until success) or -2 (always), not %d", p.MaxRetryCount)
	low, high := valueOr(p.MinDelaySeconds, 0), valueOr(p.MaxDelaySeconds, maxSeconds)
	c.require(low >= 0 && low <= maxSeconds, path+".minDelaySeconds", "must be from 0 to %d, not %v", maxSeconds, low)
	c.require(high >= 0 && high <= maxSeconds, path+".maxDelaySeconds", "must be from 0 to %d, not %v", maxSeconds, high)
	c.require(low <= high, path+".maxDelaySeconds", "%v is less than minDelaySeconds, %v", high, low)
}

func (c *checker) taskRoles(s *FrameworkSpec) {
	seen, total := map[string]bool{}, 0
	c.roles = map[string]*TaskRole{}
	for i := range s.TaskRoles {
		role, path := &s.TaskRoles[i], item("spec.taskRoles", i)
		c.roles[role.Name] = role
		c.name(path+".name", role.Name, objectName)
		c.require(!seen[strings.ToUpper(role.Name)], path+".name", "duplicate task role %q", role.Name)
		seen[strings.ToUpper(role.Name)] = true

		c.between(path+".taskNumber", role.TaskNumber, 0, maxTasks)
		total += role.Tasks()
		c.require(total <= maxTasks, path+".taskNumber", "brings the Framework to %d tasks; the limit is %d", total, maxTasks)
		completion := role.FrameworkAttemptCompletionPolicy
		c.between(path+".frameworkAttemptCompletionPolicy.minFailedTaskCount", completion.MinFailedTaskCount, Never, math.MaxInt32)
		c.between(path+".frameworkAttemptCompletionPolicy.minSucceededTaskCount", completion.MinSucceededTaskCount, Never, math.MaxInt32)
		c.require(slices.Contains([]SuccessRule{"", FirstTask, AllTasks}, completion.SucceedsWith),
			path+".frameworkAttemptCompletionPolicy.succeedsWith", "must be FirstTask or AllTasks, not %q", completion.SucceedsWith)
		c.require(slices.Contains([]AfterSuccess{"", AfterSuccessStop, AfterSuccessAwait, AfterSuccessAwaitPeer}, completion.AfterSuccess),
			path+".frameworkAttemptCompletionPolicy.afterSuccess", "must be Stop, Await or AwaitPeer, not %q", completion.AfterSuccess)
		c.batchPolicy(path+".frameworkAttemptCompletionPolicy", role, s)
		c.require(completion.SucceedsWith == "" && valueOr(completion.MinSucceededTaskCount, Never) < 1 || !valueOr(role.KeepSucceeded, false), path+".keepSucceeded",
			"cannot be combined with succeedsWith or minSucceededTaskCount: a kept success would end the next attempt before anything had run")
		c.parallelism(path+".parallelism", role, s)
		c.updatePolicy(path+".updatePolicy", role, s)
		c.task(path+".task", &role.Task)
		c.roster(path+".task.roster", role.Task.Roster, s.Barrier != nil)

		if role.Task.hasLimit() {
			retry := role.Task.RetryPolicy
			asGang := s.RestartScope == RestartGang && retry.MaxRetryCount != RetryAlways
			c.require(asGang || !retry.FancyRetryPolicy && retry.MaxRetryCount == 0, path+".task.retryPolicy",
				"cannot be combined with a limit constraint: a retry is a job of its own, and Aurora counts the limit per job; "+
					"retry the whole Framework with spec.retryPolicy or restartScope: Gang instead")
			c.require(role.Tasks() <= maxTasksPerJob, path+".taskNumber",
				"must be at most %d with a limit constraint, which makes the task role one Aurora job", maxTasksPerJob)
		}
	}
}

func (c *checker) dependencies(s *FrameworkSpec) {
	edges := map[string][]string{}
	for i, role := range s.TaskRoles {
		for j, dependency := range role.DependsOn {
			path := item(item("spec.taskRoles", i)+".dependsOn", j)
			other := c.roles[dependency.Role]
			c.require(other != nil, path+".role", "there is no task role %q", dependency.Role)
			c.require(dependency.State == DependencyRunning || dependency.State == DependencySucceeded,
				path+".state", "must be Running or Succeeded, not %q", dependency.State)
			if other != nil && dependency.State == DependencyRunning {
				c.require(other.AtOnce() == other.Tasks(), path+".state",
					"the %d tasks of %s are never all Running, since its parallelism is %d", other.Tasks(), other.Name, other.AtOnce())
			}
			if other != nil && dependency.State == DependencySucceeded && other.Tasks() > 0 {
				c.require(other.Task.RetryPolicy.MaxRetryCount != RetryAlways, path+".state",
					"%s never succeeds for good, since its maxRetryCount is -2", other.Name)
				policy := other.FrameworkAttemptCompletionPolicy
				needed := valueOr(policy.MinSucceededTaskCount, Never)
				c.require(!policy.WorkQueue, path+".state", "%s is a work queue, so not all of its tasks need succeed", other.Name)
				c.require(policy.SucceedsWith == "" && len(policy.SuccessSets) == 0 && (needed < 1 || needed > other.Tasks()), path+".state",
					"%s would never start: the success of %s ends the Framework, by its completion policy", role.Name, other.Name)
			}
			edges[role.Name] = append(edges[role.Name], dependency.Role)
		}
	}
	if cycle := findCycle(edges); cycle != nil {
		i := slices.IndexFunc(s.TaskRoles, func(r TaskRole) bool { return r.Name == cycle[0] })
		c.require(false, item("spec.taskRoles", i)+".dependsOn", "forms a cycle: %s", strings.Join(cycle, " -> "))
	}
}

// ownCode checks a completion code that the user has chosen, where 0 means none.
func (c *checker) ownCode(path string, code int) {
	reserved := code >= -1299 && code < 0 || code >= 200 && code <= 219
	c.require(!reserved, path, "%d is reserved, like all of -1299 to 0 and 200 to 219", code)
}

// ValidateUpdate returns, as a *FieldError, why f cannot take the place of the
// unfinished Framework old, or nil. Both must have their defaults set.
func (f *Framework) ValidateUpdate(old *Framework) error { return firstOf(f.UpdateFaults(old)) }

// UpdateFaults returns all the reasons of which ValidateUpdate gives the first.
func (f *Framework) UpdateFaults(old *Framework) []*FieldError {
	var c checker
	was, now := &old.Spec, &f.Spec
	c.require(was.Aurora.Role == now.Aurora.Role, "spec.aurora.role", "cannot change from %q until the Framework is complete", was.Aurora.Role)
	c.require(was.Aurora.Environment == now.Aurora.Environment, "spec.aurora.environment",
		"cannot change from %q until the Framework is complete", was.Aurora.Environment)
	c.require(slices.Index(executionOrder, was.ExecutionType) <= slices.Index(executionOrder, now.ExecutionType),
		"spec.executionType", "cannot go back from %s to %s until the Framework is complete", was.ExecutionType, now.ExecutionType)
	c.require(was.Queue == now.Queue, "spec.queue", "cannot change from %q until the Framework is complete", was.Queue)
	c.require((was.RestartScope == RestartGang) == (now.RestartScope == RestartGang), "spec.restartScope", "cannot change until the Framework is complete")
	c.require((was.Barrier == nil) == (now.Barrier == nil), "spec.barrier", "cannot be added or removed until the Framework is complete")
	c.require(sameMetrics(was.Metrics, now.Metrics), "spec.metrics", "cannot change, but for its timeoutSeconds, until the Framework is complete")
	if a := &old.Status.AttemptStatus; was.RestartScope == RestartGang && was.Barrier != nil && !a.StartTime.IsZero() && a.CompletionStatus == nil {
		same := len(was.TaskRoles) == len(now.TaskRoles) && !slices.ContainsFunc(now.TaskRoles, func(r TaskRole) bool {
			return was.TaskRole(r.Name) == nil || was.TaskRole(r.Name).Tasks() != r.Tasks()
		})
		c.require(same, "spec.taskRoles", "cannot change in number while the gang runs, since its tasks have been told its size; suspend it, scale it, then resume it")
	}
	for i := range now.TaskRoles {
		role, path := &now.TaskRoles[i], item("spec.taskRoles", i)
		before := was.TaskRole(role.Name)
		if before == nil || before.Tasks() == 0 || !role.Task.hasLimit() {
			continue
		}
		c.require(role.Tasks() <= before.Tasks(), path+".taskNumber",
			"cannot grow with a limit constraint: new tasks are a job of their own, and Aurora counts the limit per job; "+
				"stop the Framework and run it again")
		c.require(before.Task.hasLimit(), path+".task.constraints", "cannot gain a limit until the Framework is complete")
	}
	return c.all
}
