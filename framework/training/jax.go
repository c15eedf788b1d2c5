package training

import "github.com/substorm-dev/substorm/framework/spec"

// JAXJob is a JAX job, whose worker 0 starts the coordinator at COORDINATOR_ADDRESS and
// COORDINATOR_PORT. It succeeds when all workers do. RestartPolicy defaults to Never.
type JAXJob struct {
	Job
	// Worker is required.
	Worker *Replicas
}

// Framework returns the job as a Framework.
func (j JAXJob) Framework() (*spec.Framework, error) {
	b := newBuilder(kind{"spec.jaxReplicaSpecs", "jaxjob-port", Never}, j.Job, role{"Worker", j.Worker, false})
	b.setAll(templates{
		"COORDINATOR_ADDRESS": first("worker", "host"), "COORDINATOR_PORT": first("worker", "port"),
		"NUM_PROCESSES": "{{count}}", "PROCESS_ID": "{{index}}", "PYTHONUNBUFFERED": "1",
	})
	return b.finish()
}
