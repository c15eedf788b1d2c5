package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/roster"
	"github.com/substorm-dev/substorm/framework/manifest/internal/pod"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/framework/training"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

const (
	kubeflowVersion    = "kubeflow.org/v1"
	mpiOperatorVersion = "kubeflow.org/v2beta1"
)

// kubeflowSpec is what the specs of all training kinds have.
type kubeflowSpec struct {
	jobExtensions
	olderPolicy
	RunPolicy runPolicy `json:"runPolicy"`
	// RetryPolicy is no field of Kubeflow's.
	RetryPolicy jobDelays `json:"retryPolicy"`
}

type runPolicy struct {
	spec.RunPolicy
	CleanPodPolicy   training.CleanPodPolicy `json:"cleanPodPolicy"`
	ManagedBy        string                  `json:"managedBy"`
	SchedulingPolicy schedulingPolicy        `json:"schedulingPolicy"`
}

type schedulingPolicy struct {
	MinAvailable           *int          `json:"minAvailable"`
	MinResources           *yamldoc.Node `json:"minResources"`
	Queue                  string        `json:"queue"`
	PriorityClass          string        `json:"priorityClass"`
	ScheduleTimeoutSeconds *int          `json:"scheduleTimeoutSeconds"`
}

type replicaSpec struct {
	taskExtensions
	Replicas      *int                   `json:"replicas"`
	RestartPolicy training.RestartPolicy `json:"restartPolicy"`
	Template      *yamldoc.Node          `json:"template"`
}

// trainingKind is how one kind's manifest becomes a Framework.
type trainingKind struct {
	// field is the path of the map of roles, and roles are its keys in Kubeflow's spelling.
	field string
	roles []string
	// given, if set, has the roles of a manifest that has no such map.
	given []replica
	// build calls the kind's constructor. A role with no replicas is nil.
	build func(job training.Job, roles replicasByRole) (*spec.Framework, error)
	// prepare, if set, amends a role before anything else is done with it.
	prepare func(*replica) error
	// warn, if set, is called once the Framework is built.
	warn func()
	// namesWork says that the kind gives the tasks' Kubernetes names a meaning.
	namesWork bool
}

// replica is one role as it was written.
type replica struct {
	replicaSpec
	role, path string
	// server is the container that has no command of its own, but starts MPI's ranks.
	server string
	// ownCommand says that a process like server is to run beside that container, and ownScript that its script starts the ranks.
	ownCommand, ownScript bool
}

// trainingJob reads the roles of a manifest whose spec has been decoded.
func (r *reader) trainingJob(d *Document, metadata spec.Metadata, common kubeflowSpec, k trainingKind) error {
	common.takeOlderPolicy(d)
	job := training.Job{
		Metadata: metadata, RunPolicy: common.RunPolicy.RunPolicy, CleanPodPolicy: common.RunPolicy.CleanPodPolicy,
		BarrierTimeoutSeconds: common.RunPolicy.SchedulingPolicy.ScheduleTimeoutSeconds,
	}
	d.origins["spec.barrier"] = origin{path: schedulingPath(d) + "scheduleTimeoutSeconds"}
	d.origins["spec.taskRoles"] = origin{path: k.field}
	replicas, err := readReplicas(d, k)
	if err != nil {
		return err
	}

	// A container may name the kind's variables, as in $(MASTER_ADDR), so a first pass finds out which it will get.
	roles := replicasByRole{}
	for i, rep := range replicas {
		standIn := spec.Task{Command: spec.Exec("true"), Resources: spec.Resources{GPU: 1}}
		roles[rep.role] = &training.Replicas{Count: *rep.Replicas, RestartPolicy: rep.RestartPolicy, Task: standIn}
		d.origins[rolePath(i)] = origin{path: rep.path + ".replicas"}
	}
	outline, err := k.build(job, roles)
	if err != nil {
		return err
	}
	for i, rep := range replicas {
		if roles[rep.role].Task, err = r.replicaTask(d, i, rep, &outline.Spec); err != nil {
			return err
		}
		if !k.namesWork {
			warnOfNames(d, rep, outline)
		}
	}
	if d.Framework, err = k.build(job, roles); err != nil {
		return err
	}
	for i, rep := range replicas {
		// A pod can ask for no bound at all, which build takes for the default.
		d.Framework.Spec.TaskRoles[i].Task.PodGracefulDeletionTimeoutSec = roles[rep.role].Task.PodGracefulDeletionTimeoutSec
		common.RetryPolicy.apply(d, i)
	}
	common.apply(d)
	if err := common.RunPolicy.apply(d); err != nil {
		return err
	}
	if k.warn != nil {
		k.warn()
	}
	warnOfEndlessRoles(d, replicas)
	warnOfEndlessRestarts(d, replicas)
	return r.finishForeign(d)
}

// replicaDecoder passes over two fields that published jobs have, and that Kubernetes drops before the operator sees them.
var replicaDecoder = yamldoc.Decoder{Skip: map[reflect.Type][]string{reflect.TypeFor[replicaSpec](): {"tfReplicaType", "imagePullPolicy"}}}

// readReplicas returns the roles that have replicas, in the kind's order.
func readReplicas(d *Document, k trainingKind) ([]replica, error) {
	var written map[string]replicaSpec
	if err := yamldoc.Decode(replicaDecoder, d.root.Get(k.field), k.field, &written); err != nil {
		return nil, err
	}
	found := make([]replica, len(k.roles))
	copy(found, k.given)
	for _, key := range slices.Sorted(maps.Keys(written)) {
		path := k.field + "." + key
		i := slices.IndexFunc(k.roles, func(role string) bool { return strings.EqualFold(role, key) })
		switch {
		case i < 0:
			return nil, d.errorf(path, "is not a role of this kind; those are %s", strings.Join(k.roles, ", "))
		case found[i].role != "":
			return nil, d.errorf(path, "duplicate role: the case of its name does not matter")
		}
		found[i] = replica{replicaSpec: written[key], role: k.roles[i], path: path}
		for _, field := range []string{"", ".replicas", ".restartPolicy"} {
			d.origins[k.field+"."+k.roles[i]+field] = origin{path: path + field}
		}
	}
	for i := range found {
		if k.prepare != nil && found[i].role != "" {
			if err := k.prepare(&found[i]); err != nil {
				return nil, err
			}
		}
		found[i].Replicas = cmp.Or(found[i].Replicas, new(1))
	}
	return slices.DeleteFunc(found, func(rep replica) bool { return rep.role == "" || *rep.Replicas == 0 }), nil
}

// replicaTask converts a role's template. outline has the ports and variables that the kind will add.
func (r *reader) replicaTask(d *Document, index int, rep replica, outline *spec.FrameworkSpec) (spec.Task, error) {
	given := outline.TaskRoles[index].Task
	const ownPolicy = "spec.restartPolicy"
	if policy := textAt(rep.Template, ownPolicy); policy != "" && policy != string(rep.RestartPolicy) {
		d.warnf(rep.path+".template."+ownPolicy, "is ignored, as in Kubeflow: the restartPolicy beside replicas decides")
	}
	// Kubeflow's value wins over a container's. For an address or a count, it is the only one that can work.
	placed := func(name string) bool {
		text := given.Roster.Env[name]
		parsed, err := roster.Parse(text)
		return err == nil && strings.Contains(text, "{{") && !parsed.LeftOut(outline)
	}
	template := withContainers(withoutStrayFields(d, rep), func(path string, container *yamldoc.Node) *yamldoc.Node {
		return withItems(container, "env", func(i int, v *yamldoc.Node) *yamldoc.Node {
			name := textAt(v, "name")
			if !placed(name) {
				return v
			}
			d.warnf(yamldoc.Index(rep.path+".template."+path+".env", i), "is replaced by the job's own %s", name)
			return withKey(withKey(v, "valueFrom", nil), "value", scalar(v.Line, "$("+name+")"))
		})
	})

	task := spec.Task{Ports: given.Ports, Roster: spec.Roster{Env: given.Roster.Env}}
	if err := r.convertTemplate(d, podTemplate{rep.taskExtensions, rep.path, template, index}, &task, pod.Options{Labels: replicaLabels(d, outline, index)}); err != nil {
		return task, err
	}
	task.Roster = spec.Roster{}
	for _, p := range task.Processes {
		maps.DeleteFunc(p.Env, func(name, _ string) bool { return placed(name) })
	}
	rep.leaveRoomForServer(&task)
	noteTrainingDefaults(d, d.origins[rolePath(index)+".task.resources"].path, task.Resources)
	return task, nil
}

// withoutStrayFields returns a role's template without the fields that Kubernetes drops from many a published job.
func withoutStrayFields(d *Document, rep replica) *yamldoc.Node {
	for _, field := range []string{".imagePullPolicy", ".template.spec.imagePullPolicy"} {
		if d.root.Get(rep.path+field) != nil {
			d.warnf(rep.path+field, "is ignored, as in Kubeflow: only a container has an imagePullPolicy")
		}
	}
	template := withPath(rep.Template, "spec.imagePullPolicy", nil)
	if textAt(template, "apiVersion") == "v1" && textAt(template, "kind") == "Pod" {
		template = withKey(withKey(template, "apiVersion", nil), "kind", nil)
	}
	return template
}

func noteTrainingDefaults(d *Document, path string, given spec.Resources) {
	all := []string{fmt.Sprint("cpu ", training.DefaultCPU), fmt.Sprint("memory ", training.DefaultMemory), fmt.Sprint("disk ", training.DefaultDisk)}
	var applied []string
	for i, unset := range []bool{given.CPU == 0, given.Memory == 0, given.Disk == 0} {
		if unset {
			applied = append(applied, all[i])
		}
	}
	if len(applied) > 0 {
		d.Notes = append(d.Notes, Note{d.File, d.root.LineOf(path), path, "each task gets the training default " + strings.Join(applied, ", ")})
	}
}

// warnOfNames points out text that names a task as Kubernetes's name service would.
func warnOfNames(d *Document, rep replica, f *spec.Framework) {
	var roles []string
	for _, role := range f.Spec.TaskRoles {
		roles = append(roles, role.Name)
	}
	taskName := regexp.MustCompile(fmt.Sprintf(`\b%s-(%s)-\d+\b`, regexp.QuoteMeta(f.Metadata.SampleName()), strings.Join(roles, "|")))
	withContainers(rep.Template, func(container string, n *yamldoc.Node) *yamldoc.Node {
		return withWords(n, func(path, word string) string {
			if m := taskName.FindStringSubmatch(word); m != nil {
				d.warnf(rep.path+".template."+container+"."+path, "%s will not resolve as a host name; FB_%s_ADDRESSES has the tasks' addresses", m[0], strings.ToUpper(m[1]))
			}
			return word
		})
	})
}

// warnOfEndlessRoles points out a job whose success needs a task that never completes.
func warnOfEndlessRoles(d *Document, replicas []replica) {
	decides := func(role spec.TaskRole) bool { return role.FrameworkAttemptCompletionPolicy.SucceedsWith != "" }
	roles := d.Framework.Spec.TaskRoles
	for i, rep := range replicas {
		if rep.RestartPolicy == training.Always && (decides(roles[i]) || !slices.ContainsFunc(roles, decides)) {
			d.warnf(rep.path+".restartPolicy", "is Always, so these tasks run again when they succeed, and the job never does")
		}
	}
}

// warnOfEndlessRestarts points out a job that a fault in its program would restart for ever.
func warnOfEndlessRestarts(d *Document, replicas []replica) {
	s := &d.Framework.Spec
	i := slices.IndexFunc(s.TaskRoles, func(role spec.TaskRole) bool { return role.Task.RetryPolicy.MaxRetryCount < 0 })
	if i < 0 || s.RunPolicy.BackoffLimit != nil || s.RunPolicy.ActiveDeadlineSeconds != nil {
		return
	}
	policy := cmp.Or(string(replicas[i].RestartPolicy), "OnFailure by default")
	d.warnf(replicas[i].path+".restartPolicy", "is %s, and there is no limit on restarts, so a job that keeps failing restarts for ever; "+
		"set spec.runPolicy.backoffLimit", policy)
}

// schedulingPath returns the path of the schedulingPolicy that counts, with a final dot.
func schedulingPath(d *Document) string {
	return d.firstWritten("spec.runPolicy.schedulingPolicy", "spec.schedulingPolicy") + "."
}

// apply deals with the fields that a Framework's runPolicy lacks.
func (p runPolicy) apply(d *Document) error {
	const path = "spec.runPolicy."
	scheduling := schedulingPath(d)
	tasks, s := 0, p.SchedulingPolicy
	for _, role := range d.Framework.Spec.TaskRoles {
		tasks += role.Tasks()
	}
	named := s.Queue != "" && s.Queue != "default" // which is what Kubeflow fills in
	switch {
	case p.ManagedBy != "" && p.ManagedBy != "kubeflow.org/training-operator" && p.ManagedBy != "kubeflow.org/mpi-operator":
		return d.errorf(path+"managedBy", "is not supported: it hands the job to another controller; remove it to run the job here")
	case s.MinAvailable != nil && *s.MinAvailable > tasks:
		return d.errorf(scheduling+"minAvailable", "is more than the job's %d tasks, so it would never start", tasks)
	case named && d.Framework.Spec.Queue != "":
		return d.errorf(scheduling+"queue", "cannot be combined with spec.queue; keep one of them")
	case s.MinAvailable != nil && *s.MinAvailable < tasks:
		d.warnf(scheduling+"minAvailable", "is ignored: no task starts until all %d are placed", tasks)
	}
	if s.PriorityClass != "" {
		d.ignore(scheduling + "priorityClass")
	}
	if !s.MinResources.Empty() {
		d.ignore(scheduling + "minResources")
	}
	if named {
		d.Framework.Spec.Queue, d.origins["spec.queue"] = s.Queue, origin{path: scheduling + "queue"}
	}
	return nil
}
