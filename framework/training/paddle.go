package training

import "github.com/substorm-dev/substorm/framework/spec"

// PaddleJob is a PaddlePaddle job, whose tasks run paddle.distributed.launch. It succeeds when
// all Masters do, or without any, when all workers do. RestartPolicy defaults to OnFailure.
type PaddleJob struct {
	Job
	// With a Master, each of those tasks runs one parameter server, and each Worker one trainer. Workers alone train collectively.
	Master, Worker *Replicas
}

// Framework returns the job as a Framework.
func (j PaddleJob) Framework() (*spec.Framework, error) {
	b := newBuilder(kind{"spec.paddleReplicaSpecs", "master", OnFailure}, j.Job,
		role{"Master", j.Master, false}, role{"Worker", j.Worker, false})
	meetAt := "worker"
	if j.Master != nil {
		meetAt = "master"
		b.set("master", templates{"PADDLE_SERVER_NUM": "1"})
		b.set("worker", templates{"PADDLE_TRAINER_NUM": "1"})
		b.succeedWith(spec.AllTasks, "master")
		b.await("worker", spec.AfterSuccessAwaitPeer)
	}
	b.setAll(templates{
		// Paddle's launcher serves the meeting only if it is given an IP address of its own, and never for a host name.
		"PADDLE_MASTER": "{{hostof " + meetAt + "}}:" + first(meetAt, "port"),
		"PADDLE_JOB_ID": "{{FC_FRAMEWORK_NAME}}", "PADDLE_NNODES": "{{count}}", "PYTHONUNBUFFERED": "1",
	})
	return b.finish()
}
