package manifest

import (
	"cmp"
	"strconv"

	"github.com/substorm-dev/substorm/framework/training"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// This file reads what Kubeflow's earlier operators took.

const (
	kubeflowAlpha1 = "kubeflow.org/v1alpha1"
	kubeflowAlpha2 = "kubeflow.org/v1alpha2"
	kubeflowBeta1  = "kubeflow.org/v1beta1"
	kubeflowBeta2  = "kubeflow.org/v1beta2"
)

// olderPolicy has the fields of runPolicy that once stood directly in spec.
type olderPolicy struct {
	OlderCleanPodPolicy training.CleanPodPolicy `json:"cleanPodPolicy"`
	OlderDeadline       *int                    `json:"activeDeadlineSeconds"`
	OlderBackoffLimit   *int                    `json:"backoffLimit"`
	OlderTTL            *int                    `json:"ttlSecondsAfterFinished"`
	OlderScheduling     schedulingPolicy        `json:"schedulingPolicy"`
}

// takeOlderPolicy moves those fields into runPolicy, whose own win.
func (s *kubeflowSpec) takeOlderPolicy(d *Document) {
	p := &s.RunPolicy
	takeOlder(d, "cleanPodPolicy", &p.CleanPodPolicy, s.OlderCleanPodPolicy)
	takeOlder(d, "activeDeadlineSeconds", &p.ActiveDeadlineSeconds, s.OlderDeadline)
	takeOlder(d, "backoffLimit", &p.BackoffLimit, s.OlderBackoffLimit)
	takeOlder(d, "ttlSecondsAfterFinished", &p.TTLSecondsAfterFinished, s.OlderTTL)
	takeOlder(d, "schedulingPolicy", &p.SchedulingPolicy, s.OlderScheduling)
	s.olderPolicy = olderPolicy{}
}

func takeOlder[T comparable](d *Document, name string, field *T, older T) {
	var unset T
	switch from, to := "spec."+name, "spec.runPolicy."+name; {
	case older == unset:
	case *field == unset:
		*field, d.origins[to] = older, origin{path: from}
	case string(d.root.Get(from).JSON()) != string(d.root.Get(to).JSON()):
		d.warnf(from, "is ignored: %s wins", to)
	}
}

// cleaningByDefault gives a kind's earlier versions the cleanPodPolicy that they had by default.
func (s *kubeflowSpec) cleaningByDefault(d *Document, policy training.CleanPodPolicy) {
	if s.takeOlderPolicy(d); textAt(d.root, "apiVersion") != kubeflowVersion && s.RunPolicy.FinishTimeoutSeconds == nil {
		s.RunPolicy.CleanPodPolicy = cmp.Or(s.RunPolicy.CleanPodPolicy, policy)
	}
}

// mpiAlpha2Job reads the version whose launcher was a batch Job, and whose workers were a StatefulSet.
func (r *reader) mpiAlpha2Job(d *Document) error {
	var s struct {
		mpiSpec
		MainContainer   string                     `json:"mainContainer"`
		MPIDistribution training.MPIImplementation `json:"mpiDistribution"`
	}
	metadata, err := decodeForeign(d, &s)
	if err != nil {
		return err
	}
	if s.MPIDistribution == "IntelMPI" {
		s.MPIDistribution = training.IntelMPI
	}
	d.origins["spec.mpiImplementation"] = origin{path: "spec.mpiDistribution"}
	s.takeOlderPolicy(d)
	limitAsJob(&s.RunPolicy.RunPolicy)
	return r.mpi(d, metadata, s.mpiSpec, training.MPIJob{Implementation: s.MPIDistribution}, func(rep *replica) error {
		rep.RestartPolicy = training.OnFailure
		return r.prepareMPIRole(d, s.mpiSpec, rep, s.MainContainer)
	})
}

// mpiAlpha1Spec has one template for the launcher and the workers, whose number may follow from that of the processing units.
type mpiAlpha1Spec struct {
	kubeflowSpec
	taskExtensions
	Template       *yamldoc.Node `json:"template"`
	Replicas       *int          `json:"replicas"`
	SlotsPerWorker *int          `json:"slotsPerWorker"`

	GPUs         *int   `json:"gpus"`
	GPUsPerNode  *int   `json:"gpusPerNode"`
	Units        *int   `json:"processingUnits"`
	UnitsPerNode *int   `json:"processingUnitsPerNode"`
	Resource     string `json:"processingResourceType"`

	LauncherOnMaster bool `json:"launcherOnMaster"`
}

// gpusPerNode is what the operator's own deployment gave it, for a job that does not say.
const gpusPerNode = 8

// workers returns how many there are, and how many units of the resource each has.
func (s *mpiAlpha1Spec) workers(d *Document) (count, units int, err error) {
	path, total, perNode := "spec.gpus", s.GPUs, s.GPUsPerNode
	if s.Units != nil {
		path, total, perNode = "spec.processingUnits", s.Units, s.UnitsPerNode
	}
	switch {
	case s.GPUs != nil && s.Units != nil, total != nil && s.Replicas != nil:
		return 0, 0, d.errorf(path, "only one of gpus, processingUnits and replicas can be given")
	case total == nil && s.Replicas == nil:
		return 0, 0, d.errorf("spec.replicas", "is missing, and so are gpus and processingUnits")
	case total == nil:
		units, _ = strconv.Atoi(textAt(s.Template, "spec.containers[0].resources.limits."+s.Resource)) // a fraction counts as none
		return *s.Replicas, units, nil
	case perNode == nil && s.Units != nil:
		return 0, 0, d.errorf(path, "needs processingUnitsPerNode beside it, since the operator's own setting is not known here")
	case perNode == nil && *total > 1:
		d.warnf(path, "is shared out at %d for each worker, as the operator was deployed; write gpusPerNode for another number", gpusPerNode)
	}
	units = min(*total, *cmp.Or(perNode, new(gpusPerNode)))
	if units < 1 || *total%units != 0 {
		return 0, 0, d.errorf(path, "must be at least 1, and either less than the number for each node or a multiple of it")
	}
	return *total / units, units, nil
}

func (r *reader) mpiAlpha1Job(d *Document) error {
	var s mpiAlpha1Spec
	metadata, err := decodeForeign(d, &s)
	if err != nil {
		return err
	}
	s.Resource = cmp.Or(s.Resource, "nvidia.com/gpu")
	count, units, err := s.workers(d)
	if err != nil {
		return err
	}
	if s.LauncherOnMaster {
		d.ignore("spec.launcherOnMaster")
	}
	role := func(name string, count int, edit func(first *yamldoc.Node) *yamldoc.Node) replica {
		template := withContainer(withPath(s.Template, "spec.restartPolicy", nil), 0, edit)
		return replica{replicaSpec: replicaSpec{s.taskExtensions, &count, training.OnFailure, template}, role: name, path: "spec"}
	}
	m := mpiSpec{kubeflowSpec: s.kubeflowSpec, SlotsPerWorker: cmp.Or(s.SlotsPerWorker, new(max(units, 1)))}
	m.given = []replica{
		role("Launcher", 1, func(c *yamldoc.Node) *yamldoc.Node { return withKey(c, "resources", nil) }),
		role("Worker", count, func(c *yamldoc.Node) *yamldoc.Node {
			c = withKey(withKey(c, "command", nil), "args", nil)
			if s.Replicas != nil {
				return c
			}
			return withLimit(c, s.Resource, units)
		}),
	}
	m.takeOlderPolicy(d)
	limitAsJob(&m.RunPolicy.RunPolicy)
	return r.mpi(d, metadata, m, training.MPIJob{}, func(rep *replica) error { return r.prepareMPIRole(d, m, rep, "") })
}

// withLimit returns a container that has this limit on a resource.
func withLimit(container *yamldoc.Node, resource string, amount int) *yamldoc.Node {
	empty := &yamldoc.Node{Kind: yamldoc.Map, Line: container.Line}
	limits := withKey(cmp.Or(container.Get("resources.limits"), empty), resource, scalar(container.Line, strconv.Itoa(amount)))
	return withKey(container, "resources", withKey(cmp.Or(container.Get("resources"), empty), "limits", limits))
}
