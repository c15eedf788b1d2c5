package training

import "github.com/substorm-dev/substorm/framework/spec"

// TFJob is a TensorFlow job. Its tasks get TF_CONFIG, unless there is only one. It succeeds
// when the Chief or Master does, or without one when worker 0 does. RestartPolicy defaults to Never.
// Job.CleanPodPolicy says whether the workers and the Evaluator then get to finish.
type TFJob struct {
	Job
	// Chief and Master are two names for one task; a job has at most one of them.
	Chief, Master         *Replicas
	PS, Worker, Evaluator *Replicas

	// AllWorkers makes a job with no Chief or Master wait for every worker. With one, no worker's failure is forgiven.
	AllWorkers bool
	// DynamicWorker gives a sparse TF_CONFIG, and lets workers that do not decide the
	// job's success fail. Tasks restart alone, unless a parameter server can restart.
	DynamicWorker bool
}

// Framework returns the job as a Framework.
func (j TFJob) Framework() (*spec.Framework, error) {
	b := newBuilder(kind{"spec.tfReplicaSpecs", "tfjob-port", Never}, j.Job,
		role{"Chief", j.Chief, true}, role{"Master", j.Master, true},
		role{"PS", j.PS, false}, role{"Worker", j.Worker, false}, role{"Evaluator", j.Evaluator, false})
	b.require(j.Chief == nil || j.Master == nil, b.field+".Master", "cannot be combined with Chief; keep one of them")

	if j.AllWorkers {
		b.succeedWith(spec.AllTasks, "chief", "master", "worker")
		b.await("worker", spec.AfterSuccessAwait)
	} else {
		b.succeedWith(spec.FirstTask, "chief", "master", "worker")
		b.await("worker", spec.AfterSuccessAwaitPeer)
	}
	b.await("evaluator", spec.AfterSuccessAwait) // it reads checkpoints, and talks to no other task
	if j.DynamicWorker {
		j.makeDynamic(b)
	} else {
		b.setAll(tfConfig(`{"cluster":` + b.cluster(`"{{address}}"`) + `,` + ownTask + `,"environment":"cloud"}`))
	}
	return b.finish()
}

// tfConfig leaves it to the barrier whether a job has one task, since the job may have been scaled by then.
func tfConfig(template string) templates { return templates{"TF_CONFIG": "{{needs 2}}" + template} }

func (j TFJob) makeDynamic(b *builder) {
	servers := ""
	if j.PS != nil {
		servers = each("ps", `"{{address}}"`)
	}
	sparse := func(worker, ps string) templates {
		return tfConfig(`{"sparseCluster":{"worker":{` + worker + `},"ps":[` + ps + `]},` + ownTask + `}`)
	}
	b.set("worker", sparse(`"{{index}}":"{{address}}"`, servers))
	b.set("ps", sparse("", `"{{address}}"`))
	b.setAll(sparse("", ""))

	if workers := b.Spec.TaskRole("worker"); workers != nil && !j.AllWorkers {
		workers.FrameworkAttemptCompletionPolicy.MinFailedTaskCount = new(spec.Never)
	}
	// The only addresses that a task holds are the parameter servers'.
	if ps := b.Spec.TaskRole("ps"); ps == nil || ps.Task.RetryPolicy.MaxRetryCount == 0 {
		b.Spec.RestartScope = spec.RestartTask
	}
}
