package manifest

import (
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/framework/training"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

type replicasByRole = map[string]*training.Replicas

func (r *reader) tfJob(d *Document) error {
	var s struct {
		kubeflowSpec
		Roles               *yamldoc.Node `json:"tfReplicaSpecs"`
		SuccessPolicy       string        `json:"successPolicy"`
		EnableDynamicWorker bool          `json:"enableDynamicWorker"`
	}
	metadata, err := decodeForeign(d, &s)
	if err != nil {
		return err
	}
	if s.SuccessPolicy != "" && s.SuccessPolicy != "AllWorkers" {
		return d.errorf("spec.successPolicy", "must be AllWorkers or left out, not %s", yamldoc.Quote(s.SuccessPolicy))
	}
	s.cleaningByDefault(d, training.CleanRunning)
	return r.trainingJob(d, metadata, s.kubeflowSpec, trainingKind{
		field: "spec.tfReplicaSpecs", roles: []string{"Chief", "Master", "PS", "Worker", "Evaluator"},
		build: func(job training.Job, roles replicasByRole) (*spec.Framework, error) {
			return training.TFJob{
				Job: job, Chief: roles["Chief"], Master: roles["Master"], PS: roles["PS"], Worker: roles["Worker"], Evaluator: roles["Evaluator"],
				AllWorkers: s.SuccessPolicy != "", DynamicWorker: s.EnableDynamicWorker,
			}.Framework()
		},
	})
}

type elasticPolicy struct {
	MinReplicas  int    `json:"minReplicas"`
	MaxReplicas  int    `json:"maxReplicas"`
	MaxRestarts  *int   `json:"maxRestarts"`
	NProcPerNode *int   `json:"nProcPerNode"`
	RdzvBackend  string `json:"rdzvBackend"`
	RdzvHost     string `json:"rdzvHost"`
	RdzvPort     int    `json:"rdzvPort"`
	RdzvID       string `json:"rdzvId"`
	RdzvConf     []struct {
		Key   string `json:"key"`
		Value string `json:"value"`
	} `json:"rdzvConf"`
	Standalone bool          `json:"standalone"`
	Metrics    *yamldoc.Node `json:"metrics"`
}

func (e *elasticPolicy) convert(d *Document) *training.ElasticPolicy {
	if !e.Metrics.Empty() {
		d.warnf("spec.elasticPolicy.metrics", "is ignored: nothing scales the job by itself; scale its task role \"worker\"")
	}
	if e.RdzvPort != 0 && e.RdzvHost == "" {
		d.warnf("spec.elasticPolicy.rdzvPort", "clashes with any other job on worker 0's host that uses this port; leave it out to use one that Aurora assigns")
	}
	conf := map[string]string{}
	for _, pair := range e.RdzvConf {
		conf[pair.Key] = pair.Value
	}
	return &training.ElasticPolicy{
		MinReplicas: e.MinReplicas, MaxReplicas: e.MaxReplicas, MaxRestarts: e.MaxRestarts, Standalone: e.Standalone,
		RdzvBackend: e.RdzvBackend, RdzvHost: e.RdzvHost, RdzvPort: e.RdzvPort, RdzvID: e.RdzvID, RdzvConf: conf,
	}
}

func (r *reader) pyTorchJob(d *Document) error {
	var s struct {
		kubeflowSpec
		Roles         *yamldoc.Node  `json:"pytorchReplicaSpecs"`
		NprocPerNode  string         `json:"nprocPerNode"`
		ElasticPolicy *elasticPolicy `json:"elasticPolicy"`
	}
	metadata, err := decodeForeign(d, &s)
	if err != nil {
		return err
	}
	j := training.PyTorchJob{NprocPerNode: s.NprocPerNode}
	if e := s.ElasticPolicy; e != nil {
		j.Elastic = e.convert(d)
		if e.NProcPerNode != nil {
			const path = "spec.elasticPolicy.nProcPerNode"
			if s.NprocPerNode != "" {
				return d.errorf(path, "cannot be combined with spec.nprocPerNode; keep one of them")
			}
			j.NprocPerNode, d.origins["spec.nprocPerNode"] = strconv.Itoa(*e.NProcPerNode), origin{path: path}
		}
		if prefix := metadata.SampleName() + "-worker-"; strings.HasPrefix(e.RdzvHost, prefix) {
			return d.errorf("spec.elasticPolicy.rdzvHost", "names a task, and such names do not resolve; leave it out to meet at worker 0")
		}
	}
	const field = "spec.pytorchReplicaSpecs"
	return r.trainingJob(d, metadata, s.kubeflowSpec, trainingKind{
		field: field, roles: []string{"Master", "Worker"},
		warn: func() {
			if j.Master == nil && j.Elastic == nil && j.Worker.Count > 1 {
				d.warnf(field, "has no Master and the job no elasticPolicy, so, as in Kubeflow, tasks get no MASTER_ADDR, RANK or WORLD_SIZE")
			}
		},
		build: func(job training.Job, roles replicasByRole) (*spec.Framework, error) {
			j.Job, j.Master, j.Worker = job, roles["Master"], roles["Worker"]
			return j.Framework()
		},
	})
}

func (r *reader) xgboostJob(d *Document) error {
	var s struct {
		kubeflowSpec
		Roles *yamldoc.Node `json:"xgbReplicaSpecs"`
	}
	metadata, err := decodeForeign(d, &s)
	if err != nil {
		return err
	}
	return r.trainingJob(d, metadata, s.kubeflowSpec, trainingKind{
		field: "spec.xgbReplicaSpecs", roles: []string{"Master", "Worker"},
		build: func(job training.Job, roles replicasByRole) (*spec.Framework, error) {
			return training.XGBoostJob{Job: job, Master: roles["Master"], Worker: roles["Worker"]}.Framework()
		},
	})
}

func (r *reader) mxJob(d *Document) error {
	var s struct {
		kubeflowSpec
		Roles   *yamldoc.Node `json:"mxReplicaSpecs"`
		JobMode string        `json:"jobMode"`
	}
	metadata, err := decodeForeign(d, &s)
	if err != nil {
		return err
	}
	if s.JobMode != "" && s.JobMode != "MXTrain" && s.JobMode != "MXTune" {
		return d.errorf("spec.jobMode", "must be MXTrain or MXTune, not %s", yamldoc.Quote(s.JobMode))
	}
	s.cleaningByDefault(d, training.CleanAll)
	labels := map[string]string{}
	return r.trainingJob(d, metadata, s.kubeflowSpec, trainingKind{
		field: "spec.mxReplicaSpecs", roles: []string{"Scheduler", "Server", "Worker", "TunerTracker", "TunerServer", "Tuner"},
		prepare: func(rep *replica) error {
			labels[strings.ToLower(rep.role)] = textAt(rep.Template, "metadata.annotations.tuner-server-key")
			return nil
		},
		build: func(job training.Job, roles replicasByRole) (*spec.Framework, error) {
			return training.MXJob{
				Job: job, Scheduler: roles["Scheduler"], Server: roles["Server"], Worker: roles["Worker"],
				TunerTracker: roles["TunerTracker"], TunerServer: roles["TunerServer"], Tuner: roles["Tuner"], Labels: labels,
			}.Framework()
		},
	})
}

func (r *reader) jaxJob(d *Document) error {
	var s struct {
		kubeflowSpec
		Roles *yamldoc.Node `json:"jaxReplicaSpecs"`
	}
	metadata, err := decodeForeign(d, &s)
	if err != nil {
		return err
	}
	return r.trainingJob(d, metadata, s.kubeflowSpec, trainingKind{
		field: "spec.jaxReplicaSpecs", roles: []string{"Worker"},
		build: func(job training.Job, roles replicasByRole) (*spec.Framework, error) {
			return training.JAXJob{Job: job, Worker: roles["Worker"]}.Framework()
		},
	})
}

func (r *reader) paddleJob(d *Document) error {
	var s struct {
		kubeflowSpec
		Roles         *yamldoc.Node `json:"paddleReplicaSpecs"`
		ElasticPolicy *yamldoc.Node `json:"elasticPolicy"`
	}
	metadata, err := decodeForeign(d, &s)
	if err != nil {
		return err
	}
	if !s.ElasticPolicy.Empty() {
		d.warnf("spec.elasticPolicy", "is ignored, as in Kubeflow, whose operator never reads it")
	}
	return r.trainingJob(d, metadata, s.kubeflowSpec, trainingKind{
		field: "spec.paddleReplicaSpecs", roles: []string{"Master", "Worker"},
		build: func(job training.Job, roles replicasByRole) (*spec.Framework, error) {
			return training.PaddleJob{Job: job, Master: roles["Master"], Worker: roles["Worker"]}.Framework()
		},
	})
}
