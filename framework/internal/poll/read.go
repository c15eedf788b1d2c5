package poll

import (
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/async"
	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/realis"
)

// takeIn compares a snapshot with the Framework's jobs once its driver is idle. Only the latest waits for that.
func (f *Freshness) takeIn(s *snapshot) {
	overtaken := f.latest
	f.latest = s
	if overtaken != nil {
		f.miss(overtaken)
		return
	}
	f.driver.WhenIdle(func() {
		s := f.latest
		f.latest = nil
		switch {
		case s == nil || !f.isPolledUnder(s.role) || f.isUnsearched():
		case f.reading.Busy:
			f.miss(s)
		default:
			f.compare(s)
		}
	})
}

// miss keeps a snapshot by ids that cannot be compared now, since the next such one may be far off.
func (f *Freshness) miss(s *snapshot) {
	if s.ids != nil {
		f.missed = s
	}
}

// compare reads those of the Framework's jobs that a snapshot does not show to be unchanged.
func (f *Freshness) compare(s *snapshot) {
	now, missed := f.poller.Now(), f.missed
	f.missed = nil
	// Counts prove nothing, so a few jobs for which a decision waits are read instead.
	readAll := f.behind && !f.needsIDs()
	for _, job := range f.recordJobs() {
		j, key := f.jobs[job.Name], ownedJob{f.JobKey(job.Name), f.uid()}
		switch {
		case j.writing || j.stale:
		case !j.readAt.IsZero() && !now.Before(j.readAt):
			j.stale = true
		case s.ids == nil:
			missedAChange := missed != nil && !j.asOf.After(missed.begun) && j.ids != missed.ids[key.hash()]
			j.stale = j.counts != s.counts[key.job] || readAll || missedAChange
		case j.ids != s.ids[key.hash()]:
			j.stale = true
		default:
			j.asOf = async.Later(j.asOf, s.begun)
			j.unread = false
		}
	}
	someStale := f.readStale()
	if !someStale && (f.behind || f.undecided) {
		f.finishReads(nil)
	}
}

// readStale begins to read the stale jobs, and reports whether there are any.
func (f *Freshness) readStale() bool {
	var stale []*record.Job
	for _, job := range f.recordJobs() {
		if j := f.jobs[job.Name]; j.stale && !j.writing {
			stale = append(stale, job)
			j.unread = j.unread || f.trouble != ""
		}
	}
	f.read(stale)
	return len(stale) > 0
}

// jobRead is a read of one job, from its start to its answer.
type jobRead struct {
	key ownedJob
	job *jobState
	// writes is what the job's was when the read was decided on.
	writes int
	// settled is false while the launch is in doubt. The policy may then set aside the tasks that it is shown.
	settled bool
	// barredLaunch is when the job was requested, if this read is to say whether it ever ran.
	barredLaunch time.Time

	answer policy.Read
	ids    fingerprint
	counts counts
}

// read reads jobs one after another. It takes them in batches, to bound the
// tasks that are held in memory and the time for which other Frameworks wait.
func (f *Freshness) read(jobs []*record.Job) {
	p := f.poller
	var batch []jobRead
	for ; len(jobs) > 0 && len(batch) < p.Limits.ReadBatch; jobs = jobs[1:] {
		job, j := jobs[0], f.jobs[jobs[0].Name]
		if j == nil || j.writing {
			continue
		}
		read := jobRead{key: ownedJob{f.JobKey(job.Name), f.uid()}, job: j, writes: j.writes}
		read.settled = job.State == record.Launched || job.State == record.Abandoned
		if policy.IsBarred(job) {
			read.barredLaunch = job.RequestTime
		}
		batch = append(batch, read)
	}
	if len(batch) == 0 {
		return
	}
	f.reading.Busy = true
	resets := f.resets
	p.Reads.Spawn(func() func() {
		var err error
		for i := 0; i < len(batch) && err == nil; i++ {
			_, err = f.reading.Time(p.Now, func() error { return f.readJob(&batch[i]) })
		}
		finish := func() {
			f.reading.Busy = false
			switch {
			case !f.hasRecord():
			case err != nil:
				f.readFailed(err.Error())
			default:
				if f.resets == resets && !f.stopped {
					f.read(jobs) // the next batch is read while this one is stored
				}
				f.finishReads(batch)
			}
		}
		return func() { f.driver.WhenIdle(finish) }
	})
}

// readJob blocks on the scheduler, so it must not run on the engine's goroutine.
func (f *Freshness) readJob(r *jobRead) error {
	p := f.poller
	r.answer = policy.Read{Job: r.key.job.Name, Begun: p.Now()}
	reply, err := p.Cluster.PollTasks(f.ctx, r.key.job.Query())
	if err != nil {
		return err
	}
	for i := range reply.Tasks {
		t := &reply.Tasks[i]
		r.counts.add(t)
		if ownerOf(t) == r.key.uid && !t.Status.Terminal() {
			r.ids.add(t)
		}
	}
	r.answer.Tasks = slices.DeleteFunc(reply.Tasks, func(t realis.TaskState) bool { return ownerOf(&t) != r.key.uid })
	if len(r.answer.Tasks) == 0 && !r.barredLaunch.IsZero() {
		r.answer.KeptSince, err = p.keptSince(f.ctx, r.key.job.Role, r.barredLaunch)
	}
	return err
}

// finishReads takes a step with the reads that no write has overlapped.
func (f *Freshness) finishReads(reads []jobRead) {
	var good []policy.Read
	for i := range reads {
		read, j := &reads[i], reads[i].job
		if f.jobs[read.answer.Job] != j || j.writes != read.writes {
			continue
		}
		read.answer.Begun = async.Sooner(read.answer.Begun, f.poller.Now()) // in case the clock has been set back
		j.ids, j.counts = read.ids, read.counts
		j.previousAsOf = j.asOf
		if read.settled || len(read.answer.Tasks) == 0 {
			j.asOf = read.answer.Begun
		}
		good = append(good, read.answer)
	}
	if f.trouble != "" {
		f.log.InfoContext(f.ctx, "carrying on")
		f.trouble = ""
	}
	f.driver.Step(good)
}

func (f *Freshness) readFailed(trouble string) {
	if f.trouble == "" {
		f.log.WarnContext(f.ctx, "paused", "reason", trouble)
	}
	f.trouble = trouble
	f.driver.Wake()
}
