package jobfile

import (
	"cmp"
	"time"

	"github.com/substorm-dev/substorm/internal/yamldoc"
	"github.com/substorm-dev/substorm/realis"
)

type australisUpdate struct {
	JobConfig      australisJob      `json:"jobConfig"`
	UpdateSettings australisSettings `json:"updateSettings"`
}

type australisSettings struct {
	InstanceCount          *int           `json:"instanceCount"`
	MaxPerInstanceFailures int            `json:"maxPerInstanceFailures"`
	MaxFailedInstances     int            `json:"maxFailedInstances"`
	MinTimeInRunning       *duration      `json:"minTimeInRunning"`
	RollbackOnFailure      *bool          `json:"rollbackOnFailure"`
	InstanceRanges         []realis.Range `json:"instanceRanges"`
	PulseTimeout           duration       `json:"pulseTimeout"`
	SLAAware               bool           `json:"slaAware"`

	Strategy struct {
		Queue *struct {
			GroupSize int `json:"groupSize"`
		} `json:"queue"`
		Batch *struct {
			GroupSize int  `json:"groupSize"`
			AutoPause bool `json:"autoPause"`
		} `json:"batch"`
		VariableBatch *struct {
			GroupSizes []int `json:"groupSizes"`
			AutoPause  bool  `json:"autoPause"`
		} `json:"variableBatch"`
	} `json:"strategy"`
}

func readAustralisUpdate(root *yamldoc.Node) (File, error) {
	var u australisUpdate
	if err := yamldoc.Decode(australis, root, "", &u); err != nil {
		return File{}, err
	}
	b, count := newBuilder(root, "jobConfig"), u.UpdateSettings.InstanceCount
	if u.JobConfig.Service = cmp.Or(u.JobConfig.Service, new(true)); !*u.JobConfig.Service {
		b.refuse("service", "is false, and Aurora updates only services")
	}
	if count == nil {
		u.JobConfig.build(b, 0)
	} else {
		u.JobConfig.build(b, 1)
	}
	b.at = "updateSettings"
	if count != nil {
		set(b, "instanceCount", &b.job.Instances, *count)
	}
	settings := u.UpdateSettings.build(b)
	return File{Job: b.job, Settings: settings}, b.err
}

// build leaves to realis's defaults what the file leaves out, where australis would turn it off.
func (a australisSettings) build(b *builder) realis.UpdateSettings {
	var s realis.UpdateSettings
	a.buildStrategy(b, &s)
	b.checkSettings("strategy", s)
	s.MaxInstanceFailures = a.MaxPerInstanceFailures
	b.checkSettings("maxPerInstanceFailures", s)
	s.MaxFailedInstances = a.MaxFailedInstances
	b.checkSettings("maxFailedInstances", s)
	if a.MinTimeInRunning != nil {
		s.WatchTime = cmp.Or(time.Duration(*a.MinTimeInRunning), noWatch)
	}
	b.checkSettings("minTimeInRunning", s)
	s.PulseTimeout = time.Duration(a.PulseTimeout)
	b.checkSettings("pulseTimeout", s)
	s.NoRollback = a.RollbackOnFailure != nil && !*a.RollbackOnFailure
	if s.SLAAware = a.SLAAware; s.SLAAware && b.job.Task.SLA == nil {
		b.refuse("slaAware", "needs an slaPolicy in jobConfig")
	}
	checkRanges(b)
	s.Only = a.InstanceRanges
	b.checkSettings("instanceRanges", s)
	return s
}

const noWatch = -1

func (a australisSettings) buildStrategy(b *builder, s *realis.UpdateSettings) {
	given := b.root.Get("updateSettings.strategy")
	switch strategy := a.Strategy; {
	case given.Empty():
		return
	case len(given.Entries) > 1:
		b.refuse("strategy", "must have only one of queue, batch and variableBatch")
	case strategy.VariableBatch != nil:
		s.Strategy, s.GroupSizes, s.AutoPause = realis.StrategyVariableBatch, strategy.VariableBatch.GroupSizes, strategy.VariableBatch.AutoPause
	case strategy.Batch != nil:
		s.Strategy, s.GroupSize, s.AutoPause = realis.StrategyBatch, strategy.Batch.GroupSize, strategy.Batch.AutoPause
	case strategy.Queue != nil:
		s.Strategy, s.GroupSize = realis.StrategyQueue, strategy.Queue.GroupSize
	}
	if s.GroupSize == 0 && len(s.GroupSizes) == 0 {
		b.refuse("strategy", "needs a group size of at least 1")
	}
}

// checkRanges refuses what would be read as all instances, or as instance 0.
func checkRanges(b *builder) {
	settings := b.root.Get("updateSettings")
	if settings == nil {
		return
	}
	for _, entry := range settings.Entries {
		if entry.Key != "instanceRanges" {
			continue
		}
		if entry.Value.Empty() {
			b.refuse(entry.Key, "is empty; to update every instance, leave it out")
		}
		for i, r := range entry.Value.Items {
			if r.Get("first") == nil || r.Get("last") == nil {
				b.refuse(yamldoc.Index(entry.Key, i), "needs both first and last")
			}
		}
	}
}
