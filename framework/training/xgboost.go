package training

import "github.com/substorm-dev/substorm/framework/spec"

// XGBoostJob is an XGBoost or LightGBM job, whose rank 0 starts the tracker at MASTER_ADDR and
// MASTER_PORT. It succeeds when the Master does. RestartPolicy defaults to Never.
type XGBoostJob struct {
	Job
	// Master is one task, and is required.
	Master, Worker *Replicas
}

// Framework returns the job as a Framework.
func (j XGBoostJob) Framework() (*spec.Framework, error) {
	b := newBuilder(kind{"spec.xgbReplicaSpecs", "xgboostjob-port", Never}, j.Job,
		role{"Master", j.Master, true}, role{"Worker", j.Worker, false})
	b.require(j.Master != nil, b.field+".Master", "is required, with one replica")
	b.succeedWith(spec.FirstTask, "master")
	b.await("worker", spec.AfterSuccessAwaitPeer)

	b.setAll(templates{
		"MASTER_ADDR": sole("master", "host"), "MASTER_PORT": sole("master", "port"), "WORLD_SIZE": "{{count}}", "PYTHONUNBUFFERED": "1",
	})
	b.set("master", templates{"RANK": "{{index}}"})
	if j.Worker != nil {
		b.setAll(templates{"WORKER_ADDRS": each("worker", "{{host}}")})
		b.set("master", templates{"WORKER_PORT": first("worker", "port")})
		b.set("worker", templates{"WORKER_PORT": "{{port}}", "RANK": "{{index+1}}"})
	}
	return b.finish()
}
