package training

import (
	"encoding/json"

	"github.com/substorm-dev/substorm/framework/internal/roster"
	"github.com/substorm-dev/substorm/framework/spec"
)

// MXJob is an MXNet job. Its tasks get the DMLC_* variables and MX_CONFIG. It succeeds when
// the Scheduler does, or without one when the Tuner, or else every task, has. RestartPolicy defaults to Never.
type MXJob struct {
	Job
	// Scheduler is one task.
	Scheduler, Server, Worker        *Replicas
	TunerTracker, TunerServer, Tuner *Replicas

	// Labels maps a role's name in lower case to its tuner server key, for MX_CONFIG.
	Labels map[string]string
}

// Framework returns the job as a Framework.
func (j MXJob) Framework() (*spec.Framework, error) {
	b := newBuilder(kind{"spec.mxReplicaSpecs", "mxjob-port", Never}, j.Job,
		role{"Scheduler", j.Scheduler, true}, role{"Server", j.Server, false}, role{"Worker", j.Worker, false},
		role{"TunerTracker", j.TunerTracker, false}, role{"TunerServer", j.TunerServer, false}, role{"Tuner", j.Tuner, false})
	b.require(j.Server == nil || j.Scheduler != nil, b.field+".Scheduler", "is required with a Server, which nobody could find otherwise")
	b.succeedWith(spec.AllTasks, "scheduler", "tuner") // a tuner's tracker and servers never end
	b.await("worker", spec.AfterSuccessAwaitPeer)
	b.await("tuner", spec.AfterSuccessAwait)

	labels := map[string]string{}
	for _, r := range b.Spec.TaskRoles {
		labels[r.Name] = j.Labels[r.Name]
	}
	encoded, _ := json.Marshal(labels) // JSON can carry any map of strings
	env := templates{
		"MX_CONFIG": `{"cluster":` + b.cluster(`{"url":"{{host}}","port":{{port}}}`) + `,"labels":` + roster.Escape(string(encoded)) + `,` + ownTask + `}`,
		"DMLC_ROLE": "{{FC_TASKROLE_NAME}}", "DMLC_USE_KUBERNETES": "1",
		"DMLC_PS_ROOT_URI": "", "DMLC_PS_ROOT_PORT": "0", "DMLC_NUM_SERVER": "0", "DMLC_NUM_WORKER": "0",
	}
	if j.Scheduler != nil {
		env["DMLC_PS_ROOT_URI"], env["DMLC_PS_ROOT_PORT"] = sole("scheduler", "host"), sole("scheduler", "port")
	}
	if j.Server != nil {
		env["DMLC_NUM_SERVER"] = "{{count server}}"
	}
	if j.Worker != nil {
		env["DMLC_NUM_WORKER"] = "{{count worker}}"
	}
	b.setAll(env)
	b.set("worker", templates{"DMLC_WORKER_ID": "{{index}}"})
	return b.finish()
}
