package training_test

import (
	"fmt"
	"log"
	"maps"
	"slices"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/framework/training"
)

func ExamplePyTorchJob() {
	task := spec.Task{Command: spec.Exec("torchrun", "train.py"), Resources: spec.Resources{CPU: 8, GPU: 2}}
	f, err := training.PyTorchJob{
		Job:    training.Job{Metadata: spec.Metadata{Name: "resnet"}, RunPolicy: spec.RunPolicy{BackoffLimit: new(3)}},
		Master: &training.Replicas{Task: task},
		Worker: &training.Replicas{Count: 3, Task: task},
	}.Framework()
	if err != nil {
		log.Fatal(err)
	}
	// f is ready for a Controller's Run or Submit.
	for _, role := range f.Spec.TaskRoles {
		fmt.Println(role.Name, role.Tasks(), role.Task.Resources.Memory, role.Task.Roster.Env["PET_NPROC_PER_NODE"])
	}
	// Output:
	// master 1 4Gi 2
	// worker 3 4Gi 2
}

func ExampleMPIJob() {
	f, err := training.MPIJob{
		Job:            training.Job{Metadata: spec.Metadata{Name: "solver"}},
		Launcher:       &training.Replicas{Task: spec.Task{Command: spec.Shell("mpirun /opt/solver")}},
		Worker:         &training.Replicas{Count: 4, Task: spec.Task{Resources: spec.Resources{CPU: 8}}},
		SlotsPerWorker: 8,
	}.Framework()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(f.Spec.RestartScope, f.Spec.TaskRole("launcher").FrameworkAttemptCompletionPolicy.SucceedsWith)
	// Output: Gang FirstTask
}

// XGBoostJob and MXJob are used in the same way.
func ExampleTFJob() {
	task := spec.Task{Command: spec.Exec("python", "train.py")}
	f, err := training.TFJob{
		Job:    training.Job{Metadata: spec.Metadata{Name: "mnist"}},
		PS:     &training.Replicas{Task: task},
		Worker: &training.Replicas{Count: 2, Task: task},
	}.Framework()
	if err != nil {
		log.Fatal(err)
	}
	for _, role := range f.Spec.TaskRoles {
		fmt.Println(role.Name, role.Tasks(), slices.Collect(maps.Keys(role.Task.Roster.Env)))
	}
	// Output:
	// ps 1 [TF_CONFIG]
	// worker 2 [TF_CONFIG]
}
