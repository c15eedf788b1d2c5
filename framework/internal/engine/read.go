package engine

import (
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/realis"
)

// watch is what is known of the reading of one job.
type watch struct {
	// fingerprint and outline are what a census and a glance would have shown when the job was last read.
	fingerprint fingerprint
	outline     outline
	// asOf is a time up to which the policy has seen all that happened to the job.
	asOf time.Time
	// unread is set until the policy has seen a job that was loaded from the store, or that changed during an outage.
	// Unless the job is stale too, a census that shows it as it was stored will do.
	unread bool
	// stale asks for a read at the next poll, whatever that shows.
	stale bool
	// readAt, unless it is zero, makes the job stale at the first poll from then on.
	readAt time.Time
	// writing is set while a request about the job is under way, and writes counts them:
	// a read is only good if none began or ended while it was being made.
	writing bool
	writes  int

	// inquiries are keyed by Aurora task id. visits counts those that are busy, and hasNews is set when one has been answered.
	inquiries map[string]*inquiry
	visits    int
	hasNews   bool
	// held is the last read while there are inquiries, and heldWrites what writes was then.
	held       *policy.Read
	heldWrites int
	// wasAsOf is what asOf was before the last read.
	wasAsOf time.Time
}

// expect stands in for a read that showed some active tasks, until a census has confirmed them.
func (w *watch) expect(tasks []realis.TaskState) {
	w.fingerprint, w.outline, w.stale = 0, outline{}, len(tasks) == 0
	for i := range tasks {
		w.fingerprint.add(&tasks[i])
		w.outline.add(&tasks[i])
	}
}

// spareCensus has the jobs of a Framework that was just loaded read one by one, if they are few.
// When many are loaded together the slots fill up, and the rest share a census.
func (e *Engine) spareCensus(d *driver) {
	if len(d.record.Jobs) <= e.Limits.FewJobs && e.reads.used < e.Limits.Requests {
		for _, w := range d.watches {
			w.stale = w.stale || w.unread
		}
	}
}

func (d *driver) awaitsConfirmation() bool {
	for _, w := range d.watches {
		if w.unread && !w.stale {
			return true
		}
	}
	return false
}

// compare reads those of a Framework's jobs that a survey does not show to be unchanged, and reports whether there are any.
func (e *Engine) compare(d *driver, s *survey) (changed bool) {
	if d.reading.busy {
		if s.census != nil {
			d.missedCensus = s
		}
		return false
	}
	now, missed, readAll := e.Now(), d.missedCensus, d.behind && !e.needsCensus(d)
	d.missedCensus = nil
	for _, job := range d.record.Jobs {
		switch key, w := d.jobKey(job.Name), d.watches[job.Name]; {
		case w.writing || w.stale:
		case !w.readAt.IsZero() && !now.Before(w.readAt):
			w.stale = true
		case s.census == nil:
			w.stale = w.outline != s.glance[key] || readAll ||
				missed != nil && !w.asOf.After(missed.begun) && w.fingerprint != missed.census[ownedJob{key, d.uid}]
		case w.fingerprint != s.census[ownedJob{key, d.uid}]:
			w.stale = true
		default:
			w.asOf, w.unread = later(w.asOf, s.begun), false
		}
	}
	if changed = e.readStale(d); !changed && (d.behind || d.undecided) {
		e.finishReads(d, nil)
	}
	return changed
}

// readStale begins to read a Framework's stale jobs, and reports whether there are any.
func (e *Engine) readStale(d *driver) bool {
	var stale []*record.Job
	for _, job := range d.record.Jobs {
		if w := d.watches[job.Name]; w.stale && !w.writing {
			stale, w.unread = append(stale, job), w.unread || d.readTrouble != ""
		}
	}
	e.read(d, stale)
	return len(stale) > 0
}

// jobRead is a read of one job, from its start to its answer.
type jobRead struct {
	key    realis.JobKey
	watch  *watch
	writes int
	// settled is false while the launch is in doubt. The policy may then set aside the tasks that it is shown.
	settled bool
	// barredLaunch is when the job was requested, if this read is to say whether it ever ran.
	barredLaunch time.Time

	keptSince   time.Time
	begun       time.Time
	tasks       []realis.TaskState
	fingerprint fingerprint
	outline     outline
}

// read reads jobs one after another. It takes them in batches, to bound the
// tasks that are held in memory and the time for which other Frameworks wait.
func (e *Engine) read(d *driver, jobs []*record.Job) {
	var batch []jobRead
	for ; len(jobs) > 0 && len(batch) < e.Limits.ReadBatch; jobs = jobs[1:] {
		if job, w := jobs[0], d.watches[jobs[0].Name]; w != nil && !w.writing {
			settled := job.State == record.Launched || job.State == record.Abandoned
			read := jobRead{key: d.jobKey(job.Name), watch: w, writes: w.writes, settled: settled}
			if policy.IsBarred(job) {
				read.barredLaunch = job.RequestTime
			}
			batch = append(batch, read)
		}
	}
	if len(batch) == 0 {
		return
	}
	d.reading.busy = true
	loaded := d.record
	e.spawn(&e.reads, func() func() {
		var err error
		for i := 0; i < len(batch) && err == nil; i++ {
			_, err = d.reading.time(e.Now, func() error { return e.readJob(d, &batch[i]) })
		}
		return func() {
			switch d.reading.busy = false; {
			case d.dropped || d.record == nil:
			case err != nil:
				e.readFailed(d, err.Error())
			default:
				if d.record == loaded && d.retireBy.IsZero() {
					e.read(d, jobs) // while this batch is being stored
				}
				e.finishReads(d, batch)
			}
		}
	})
}

// readJob runs within work.
func (e *Engine) readJob(d *driver, r *jobRead) error {
	r.begun = e.Now()
	reply, err := e.pollTasks(d.ctx, r.key.Query())
	for i := range reply.Tasks {
		t := &reply.Tasks[i]
		if r.outline.add(t); ownerOf(t) == d.uid && !t.Status.Terminal() {
			r.fingerprint.add(t)
		}
	}
	r.tasks = slices.DeleteFunc(reply.Tasks, func(t realis.TaskState) bool { return ownerOf(&t) != d.uid })
	if err == nil && len(r.tasks) == 0 && !r.barredLaunch.IsZero() {
		r.keptSince, err = e.keptSince(d.ctx, r.key.Role, r.barredLaunch)
	}
	return err
}

// finishReads hands the policy the reads that no write has overlapped.
func (e *Engine) finishReads(d *driver, reads []jobRead) {
	var good []policy.Read
	for i := range reads {
		read, w := &reads[i], reads[i].watch
		if d.watches[read.key.Name] != w || w.writes != read.writes {
			continue
		}
		w.fingerprint, w.outline, read.begun = read.fingerprint, read.outline, sooner(read.begun, e.Now())
		if w.wasAsOf = w.asOf; read.settled || len(read.tasks) == 0 {
			w.asOf = read.begun
		}
		good = append(good, policy.Read{Job: read.key.Name, Begun: read.begun, Tasks: read.tasks, KeptSince: read.keptSince})
	}
	if d.readTrouble != "" {
		d.log.Info("carrying on")
		d.readTrouble = ""
	}
	e.step(d, good)
}

func (e *Engine) readFailed(d *driver, trouble string) {
	if d.readTrouble == "" {
		d.log.Warn("paused", "reason", trouble)
	}
	d.readTrouble = trouble
	e.step(d, nil)
}
