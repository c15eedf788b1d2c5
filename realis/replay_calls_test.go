package realis_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/realis/aurora"
)

func each[From, To any](from []From, f func(From) To) []To {
	if from == nil {
		return nil
	}
	to := []To{}
	for _, v := range from {
		to = append(to, f(v))
	}
	return to
}

func toInt(n int32) int { return int(n) }

func plainKey(k *aurora.JobKey) realis.JobKey {
	k = cmp.Or(k, &aurora.JobKey{})
	return realis.JobKey{Role: k.Role, Environment: k.Environment, Name: k.Name}
}

func plainUpdateKey(k *aurora.JobUpdateKey) realis.UpdateKey {
	k = cmp.Or(k, &aurora.JobUpdateKey{})
	return realis.UpdateKey{Job: plainKey(k.Job), ID: k.ID}
}

func plainRange(r *aurora.Range) realis.Range {
	return realis.Range{First: int(r.First), Last: int(r.Last)}
}

func plainRole(role *string) string {
	if role == nil {
		return realis.AllRoles
	}
	return *role
}

func plainQuery(q *aurora.TaskQuery) realis.Query {
	q = cmp.Or(q, &aurora.TaskQuery{})
	return realis.Query{
		Role: plainRole(q.Role), Environment: q.GetEnvironment(), JobName: q.GetJobName(),
		Jobs: each(q.JobKeys, plainKey), Instances: each(q.InstanceIds, toInt), TaskIDs: q.TaskIds, Hosts: q.SlaveHosts,
		Statuses: each(q.Statuses, func(s aurora.ScheduleStatus) realis.Status { return realis.Status(s.String()) }),
		Offset:   int(q.GetOffset()), Limit: int(q.GetLimit()),
	}
}

func plainUpdateQuery(q *aurora.JobUpdateQuery) realis.UpdateQuery {
	q = cmp.Or(q, &aurora.JobUpdateQuery{})
	return realis.UpdateQuery{
		Role: plainRole(q.Role), Job: plainKey(q.JobKey), Key: plainUpdateKey(q.Key), User: q.GetUser(),
		Statuses: each(q.UpdateStatuses, func(s aurora.JobUpdateStatus) realis.UpdateStatus { return realis.UpdateStatus(s.String()) }),
		Offset:   int(q.Offset), Limit: int(q.Limit),
	}
}

func plainMetadata(entries []*aurora.Metadata) map[string]string {
	m := map[string]string{}
	for _, e := range entries {
		m[e.Key] = e.Value
	}
	return m
}

func plainSettings(s *aurora.JobUpdateSettings) realis.UpdateSettings {
	s = cmp.Or(s, &aurora.JobUpdateSettings{})
	settings := realis.UpdateSettings{
		Strategy: realis.StrategyQueue, GroupSize: int(s.UpdateGroupSize),
		WatchTime:           cmp.Or(time.Duration(s.MinWaitInInstanceRunningMs)*time.Millisecond, -1),
		MaxInstanceFailures: int(s.MaxPerInstanceFailures), MaxFailedInstances: int(s.MaxFailedInstances),
		NoRollback: !s.RollbackOnFailure, SLAAware: s.GetSlaAware(),
		PulseTimeout: time.Duration(s.GetBlockIfNoPulsesAfterMs()) * time.Millisecond,
	}
	if len(s.UpdateOnlyTheseInstances) > 0 {
		settings.Only = each(s.UpdateOnlyTheseInstances, plainRange)
	}
	if s.WaitForBatchCompletion {
		settings.Strategy = realis.StrategyBatch
	}
	switch by := cmp.Or(s.UpdateStrategy, &aurora.JobUpdateStrategy{}); {
	case by.QueueStrategy != nil:
		settings.Strategy, settings.GroupSize = realis.StrategyQueue, int(by.QueueStrategy.GroupSize)
	case by.BatchStrategy != nil:
		settings.Strategy, settings.AutoPause = realis.StrategyBatch, by.BatchStrategy.AutopauseAfterBatch
		settings.GroupSize = int(by.BatchStrategy.GroupSize)
	case by.VarBatchStrategy != nil:
		settings.Strategy, settings.AutoPause = realis.StrategyVariableBatch, by.VarBatchStrategy.AutopauseAfterBatch
		settings.GroupSize, settings.GroupSizes = 0, each(by.VarBatchStrategy.GroupSizes, toInt)
	}
	return settings
}

func plainUpdate(r *aurora.JobUpdateRequest) realis.Update {
	return realis.Update{
		Job:      realis.Job{Key: plainKey(r.TaskConfig.Job), Instances: int(r.InstanceCount), Task: realis.TaskConfigFromThrift(r.TaskConfig)},
		Settings: plainSettings(r.Settings), Metadata: plainMetadata(r.Metadata),
	}
}

// say joins facts, so that a plain value and a generated one can be compared as text.
func say(facts ...any) string { return fmt.Sprintln(facts...) }

// plainConfig and wireConfig are equal if reading a configuration lost nothing.
func plainConfig(key realis.JobKey, task realis.TaskConfig) string {
	if task.Executor.Name != "" {
		task.Executor.Data = cmp.Or(task.Executor.Data, "none")
	}
	return structMeaning(must(realis.Job{Key: key, Instances: 1, Task: task}.Thrift()).TaskConfig)
}

func wireConfig(task *aurora.TaskConfig) string {
	if e := task.ExecutorConfig; e != nil {
		e.Data = new(cmp.Or(e.GetData(), "none"))
	}
	return structMeaning(task)
}

func plainTask(t realis.Task) string {
	return say(t.ID, t.Instance, t.Status, t.Host, t.AgentID, t.Ports, t.AncestorID, t.FailureCount, t.TimesPartitioned, plainConfig(t.Job, t.Config),
		each(t.Events, func(e realis.TaskEvent) string { return say(e.Time.UnixMilli(), e.Status, e.Message, e.Scheduler) }))
}

func recordedTask(t *aurora.ScheduledTask) string {
	a := t.AssignedTask
	return say(a.TaskId, a.InstanceId, t.Status, a.GetSlaveHost(), a.GetSlaveId(), a.AssignedPorts, t.GetAncestorId(), t.FailureCount, t.TimesPartitioned, wireConfig(a.Task),
		each(t.TaskEvents, func(e *aurora.TaskEvent) string { return say(e.Timestamp, e.Status, e.GetMessage(), e.GetScheduler()) }))
}

func plainJob(j realis.Job) string {
	return say(j.Key, j.Instances, j.CronSchedule, cmp.Or(j.CronCollision, realis.CronKillExisting), plainConfig(j.Key, j.Task))
}

func recordedJob(j *aurora.JobConfiguration) string {
	return say(plainKey(j.Key), j.InstanceCount, j.GetCronSchedule(), j.CronCollisionPolicy, wireConfig(j.TaskConfig))
}

func plainGroups(key realis.JobKey, groups ...realis.ConfigGroup) []string {
	return slices.Sorted(slices.Values(each(groups, func(g realis.ConfigGroup) string { return say(g.Instances, plainConfig(key, g.Config)) })))
}

func recordedGroups(groups ...*aurora.ConfigGroup) []string {
	return slices.Sorted(slices.Values(each(groups, func(g *aurora.ConfigGroup) string {
		ranges := slices.SortedFunc(slices.Values(each(g.Instances, plainRange)), func(a, b realis.Range) int { return a.First - b.First })
		return say(ranges, wireConfig(g.Config))
	})))
}

func plainSummary(u realis.UpdateSummary) string {
	return say(u.Key, u.Status, u.User, u.Created.UnixMilli(), u.Modified.UnixMilli(), u.Metadata)
}

func recordedSummary(u *aurora.JobUpdateSummary) string {
	return say(plainUpdateKey(u.Key), u.State.Status, u.User, u.State.CreatedTimestampMs, u.State.LastModifiedTimestampMs, plainMetadata(u.Metadata))
}

func plainDetails(d realis.UpdateDetails) string {
	var to []string
	if d.To.Instances != nil {
		to = plainGroups(d.Key.Job, d.To)
	}
	return say(plainSummary(d.UpdateSummary), d.Settings, plainGroups(d.Key.Job, d.From...), to,
		each(d.Events, func(e realis.UpdateEvent) string { return say(e.Time.UnixMilli(), e.Status, e.User, e.Message) }),
		each(d.InstanceEvents, func(e realis.InstanceEvent) string { return say(e.Time.UnixMilli(), e.Instance, e.Action, e.Message) }))
}

func recordedDetails(d *aurora.JobUpdateDetails) string {
	group := func(g *aurora.InstanceTaskConfig) *aurora.ConfigGroup {
		return &aurora.ConfigGroup{Config: g.Task, Instances: g.Instances}
	}
	plan := d.Update.Instructions
	var to []string
	if plan.DesiredState != nil {
		to = recordedGroups(group(plan.DesiredState))
	}
	return say(recordedSummary(d.Update.Summary), plainSettings(plan.Settings), recordedGroups(each(plan.InitialState, group)...), to,
		each(d.UpdateEvents, func(e *aurora.JobUpdateEvent) string {
			return say(e.TimestampMs, e.Status, e.GetUser(), e.GetMessage())
		}),
		each(d.InstanceEvents, func(e *aurora.JobInstanceUpdateEvent) string {
			return say(e.TimestampMs, e.InstanceId, e.Action, e.GetMessage())
		}))
}

func plainResources(a *aurora.ResourceAggregate) realis.Resources {
	return realis.TaskConfigFromThrift(&aurora.TaskConfig{Resources: cmp.Or(a, &aurora.ResourceAggregate{}).Resources}).Resources
}

func pairs[V any](m map[string]V) []string {
	return each(slices.Collect(maps.Keys(m)), func(k string) string { return say(k, m[k]) })
}

// filled returns a result in which every member is present, so that a refusal reads as empty.
func filled(response *aurora.Response) *aurora.Result_ {
	r := *cmp.Or(response.Result_, &aurora.Result_{})
	for _, member := range reflect.ValueOf(&r).Elem().Fields() {
		if member.IsNil() {
			member.Set(reflect.New(member.Type().Elem()))
		}
	}
	return &r
}

// callAsRecorded makes the plain call for a request. It returns, as text, what
// the client read and what the response holds.
func callAsRecorded(x ctx, c client, method string, request []byte, response *aurora.Response) (got, want []string, err error) {
	if methods[method].rule == "read" {
		return readAsRecorded(x, c, method, request, filled(response))
	}
	r := filled(response)
	job := func() realis.Job {
		return realis.JobFromThrift(decode[aurora.AuroraSchedulerManagerCreateJobArgs](request).Description)
	}
	steer := func(call func(ctx, realis.UpdateKey, string) error) error {
		args := decode[aurora.AuroraSchedulerManagerPauseJobUpdateArgs](request)
		return call(x, plainUpdateKey(args.Key), args.Message)
	}
	switch method {
	case "createJob":
		err = c.CreateJob(x, job())
	case "scheduleCronJob":
		err = c.ScheduleCron(x, job())
	case "replaceCronTemplate":
		err = c.ReplaceCron(x, job())
	case "descheduleCronJob":
		err = c.DescheduleCron(x, plainKey(decode[aurora.AuroraSchedulerManagerDescheduleCronJobArgs](request).Job))
	case "startCronJob":
		err = c.StartCron(x, plainKey(decode[aurora.AuroraSchedulerManagerStartCronJobArgs](request).Job))
	case "restartShards":
		args := decode[aurora.AuroraSchedulerManagerRestartShardsArgs](request)
		err = c.RestartInstances(x, plainKey(args.Job), each(args.ShardIds, toInt))
	case "killTasks":
		args := decode[aurora.AuroraSchedulerManagerKillTasksArgs](request)
		var hit bool
		if len(args.Instances) == 0 {
			hit, err = c.KillJob(x, plainKey(args.Job), args.Message)
		} else {
			hit, err = c.KillInstances(x, plainKey(args.Job), each(args.Instances, toInt), args.Message)
		}
		return []string{say(hit)}, []string{say(len(response.Details) == 0)}, err
	case "addInstances":
		args := decode[aurora.AuroraSchedulerManagerAddInstancesArgs](request)
		err = c.AddInstances(x, plainKey(args.Key.JobKey), int(args.Key.InstanceId), int(args.Count))
	case "startJobUpdate":
		args := decode[aurora.AuroraSchedulerManagerStartJobUpdateArgs](request)
		key, started, err := c.StartUpdate(x, plainUpdate(args.Request), args.Message)
		return []string{say(key, started)}, []string{say(plainUpdateKey(r.StartJobUpdateResult_.Key), response.Result_ != nil)}, err
	case "pauseJobUpdate":
		err = steer(c.PauseUpdate)
	case "resumeJobUpdate":
		err = steer(c.ResumeUpdate)
	case "abortJobUpdate":
		err = steer(c.AbortUpdate)
	case "rollbackJobUpdate":
		args := decode[aurora.AuroraSchedulerManagerRollbackJobUpdateArgs](request)
		err = c.RollBackUpdate(x, plainUpdateKey(args.Key), args.Message)
	case "pulseJobUpdate":
		going, err := c.PulseUpdate(x, plainUpdateKey(decode[aurora.AuroraSchedulerManagerPulseJobUpdateArgs](request).Key))
		return []string{say(going)}, []string{say(r.PulseJobUpdateResult_.Status.String() == "OK")}, err
	case "setQuota":
		args := decode[aurora.AuroraAdminSetQuotaArgs](request)
		err = c.SetQuota(x, args.OwnerRole, plainResources(args.Quota))
	case "forceTaskState":
		args := decode[aurora.AuroraAdminForceTaskStateArgs](request)
		err = c.ForceTaskState(x, args.TaskId, realis.Status(args.Status.String()))
	case "stageRecovery":
		err = c.StageRecovery(x, decode[aurora.AuroraAdminStageRecoveryArgs](request).BackupId)
	case "deleteRecoveryTasks":
		err = c.DeleteRecoveryTasks(x, plainQuery(decode[aurora.AuroraAdminDeleteRecoveryTasksArgs](request).Query))
	case "triggerExplicitTaskReconciliation":
		err = c.ReconcileExplicit(x, int(decode[aurora.AuroraAdminTriggerExplicitTaskReconciliationArgs](request).Settings.GetBatchSize()))
	case "startMaintenance":
		return hostsAsRecorded(x, c.StartMaintenance, request, r.StartMaintenanceResult_.Statuses)
	case "drainHosts":
		return hostsAsRecorded(x, c.DrainHosts, request, r.DrainHostsResult_.Statuses)
	case "endMaintenance":
		return hostsAsRecorded(x, c.EndMaintenance, request, r.EndMaintenanceResult_.Statuses)
	default: // it has no arguments
		err = methods[method].call(x, c)
	}
	return nil, nil, err
}

func hostsAsRecorded(x ctx, call func(ctx, []string) (map[string]realis.HostMode, error), request []byte, statuses []*aurora.HostStatus) (got, want []string, err error) {
	names := decode[aurora.AuroraAdminDrainHostsArgs](request).Hosts.HostNames
	modes, err := call(x, names)
	if errors.Is(err, realis.ErrNotFound) && len(statuses) < len(names) {
		err = nil // Aurora left a host out.
	}
	return pairs(modes), each(statuses, func(s *aurora.HostStatus) string { return say(s.Host, s.Mode) }), err
}

func readAsRecorded(x ctx, c client, method string, request []byte, r *aurora.Result_) (got, want []string, err error) {
	query := func() realis.Query {
		return plainQuery(decode[aurora.ReadOnlySchedulerGetTasksStatusArgs](request).Query)
	}
	role := func() string {
		if meaning(request) == method+"{}" {
			return realis.AllRoles
		}
		return decode[aurora.ReadOnlySchedulerGetJobsArgs](request).OwnerRole
	}
	switch method {
	case "getTasksStatus":
		tasks, err := c.TasksWithConfigs(x, query())
		return each(tasks, plainTask), each(r.ScheduleStatusResult_.Tasks, recordedTask), err
	case "getTasksWithoutConfigs":
		tasks, err := c.Tasks(x, query())
		return each(tasks, plainTask), each(r.ScheduleStatusResult_.Tasks, recordedTask), err
	case "queryRecovery":
		tasks, err := c.RecoveryTasks(x, query())
		return each(tasks, plainTask), each(r.QueryRecoveryResult_.Tasks, recordedTask), err
	case "getPendingReason":
		reasons, err := c.PendingReasons(x, query())
		return pairs(reasons), each(r.GetPendingReasonResult_.Reasons, func(p *aurora.PendingReason) string { return say(p.TaskId, p.Reason) }), err
	case "getJobs":
		jobs, err := c.Jobs(x, role())
		return each(jobs, plainJob), each(r.GetJobsResult_.Configs, recordedJob), err
	case "getJobSummary":
		summaries, err := c.JobSummaries(x, role())
		got = each(summaries, func(s realis.JobSummary) string {
			return say(s.Key, plainJob(s.Job), s.Pending, s.Active, s.Finished, s.Failed, max(s.NextCronRun.UnixMilli(), 0))
		})
		return got, each(r.JobSummaryResult_.Summaries, func(s *aurora.JobSummary) string {
			n := s.Stats
			return say(plainKey(s.Job.Key), recordedJob(s.Job), n.PendingTaskCount, n.ActiveTaskCount, n.FinishedTaskCount, n.FailedTaskCount, s.GetNextCronRunMs())
		}), err
	case "getRoleSummary":
		roles, err := c.Roles(x)
		got = each(roles, func(s realis.RoleSummary) string { return say(s.Role, s.Jobs, s.CronJobs) })
		return got, each(r.RoleSummaryResult_.Summaries, func(s *aurora.RoleSummary) string { return say(s.Role, s.JobCount, s.CronJobCount) }), err
	case "getConfigSummary":
		key := plainKey(decode[aurora.ReadOnlySchedulerGetConfigSummaryArgs](request).Job)
		groups, err := c.ConfigGroups(x, key)
		return plainGroups(key, groups...), recordedGroups(cmp.Or(r.ConfigSummaryResult_.Summary, &aurora.ConfigSummary{}).Groups...), err
	case "getQuota":
		q, err := c.Quota(x, role())
		w := r.GetQuotaResult_
		return []string{say(q.Limit, q.ProductionShared, q.ProductionDedicated, q.NonProductionShared, q.NonProductionDedicated)},
			[]string{say(plainResources(w.Quota), plainResources(w.ProdSharedConsumption), plainResources(w.ProdDedicatedConsumption),
				plainResources(w.NonProdSharedConsumption), plainResources(w.NonProdDedicatedConsumption))}, err
	case "populateJobConfig":
		job := realis.JobFromThrift(decode[aurora.ReadOnlySchedulerPopulateJobConfigArgs](request).Description)
		task, err := c.CheckJob(x, job)
		if err != nil {
			return nil, nil, err
		}
		return []string{plainConfig(job.Key, task)}, []string{wireConfig(r.PopulateJobResult_.TaskConfig)}, nil
	case "getJobUpdateSummaries":
		updates, err := c.Updates(x, plainUpdateQuery(decode[aurora.ReadOnlySchedulerGetJobUpdateSummariesArgs](request).JobUpdateQuery))
		return each(updates, plainSummary), each(r.GetJobUpdateSummariesResult_.UpdateSummaries, recordedSummary), err
	case "getJobUpdateDetails":
		updates, err := c.UpdatesWithDetails(x, plainUpdateQuery(decode[aurora.ReadOnlySchedulerGetJobUpdateDetailsArgs](request).Query))
		return each(updates, plainDetails), each(r.GetJobUpdateDetailsResult_.DetailsList, recordedDetails), err
	case "getJobUpdateDiff":
		update := plainUpdate(decode[aurora.ReadOnlySchedulerGetJobUpdateDiffArgs](request).Request)
		d, err := c.DiffUpdate(x, update)
		key, w := update.Job.Key, r.GetJobUpdateDiffResult_
		return []string{say(plainGroups(key, d.Add...), plainGroups(key, d.Remove...), plainGroups(key, d.Update...), plainGroups(key, d.Unchanged...))},
			[]string{say(recordedGroups(w.Add...), recordedGroups(w.Remove...), recordedGroups(w.Update...), recordedGroups(w.Unchanged...))}, err
	case "getTierConfigs":
		tiers, err := c.Tiers(x)
		w := r.GetTierConfigResult_
		got = each(tiers, func(t realis.Tier) string { return say(t.Name, t.Default, t.Settings) })
		return got, each(w.Tiers, func(t *aurora.TierConfig) string { return say(t.Name, t.Name == w.DefaultTierName, t.Settings) }), err
	case "listBackups":
		names, err := c.Backups(x)
		return names, r.ListBackupsResult_.Backups, err
	}
	return hostsAsRecorded(x, c.HostModes, request, r.MaintenanceStatusResult_.Statuses)
}
