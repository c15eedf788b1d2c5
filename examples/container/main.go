// Container runs a task in an image, with one volume to read and one to write, and prints what it
// wrote. The agents, or this machine, need Apptainer, Podman or Docker. An argument names another image.
package main

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/substorm-dev/substorm/examples/internal/demo"
	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

func main() {
	image := "busybox:1.37"
	if len(os.Args) > 2 {
		demo.Usage("the only argument is an image that has sh and grep")
	} else if len(os.Args) == 2 {
		image = os.Args[1]
	}
	demo.Main(local.Config{}, func(ctx context.Context, client *realis.Client, key realis.JobKey) error {
		return run(ctx, client, key, image, os.Stdout)
	})
}

// runtimeEnv has the embedded scheduler's tasks use the runtime as this user's shell would. Those of a cluster have their role's own settings.
func runtimeEnv() map[string]string {
	env := map[string]string{}
	for _, name := range []string{"HOME", "XDG_RUNTIME_DIR", "DOCKER_HOST"} {
		if value := os.Getenv(name); value != "" && demo.Cluster() == "" {
			env[name] = value
		}
	}
	return env
}

func run(ctx context.Context, client *realis.Client, key realis.JobKey, image string, out io.Writer) (err error) {
	controller, err := framework.New(framework.Config{
		Client: client,
		Aurora: framework.Aurora{
			Role: key.Role, Environment: key.Environment,
			ContainerRuntime: framework.ContainerRuntime(os.Getenv("SUBSTORM_CONTAINER_RUNTIME")), // auto when empty
		},
		RuntimeEnv:   runtimeEnv(),
		PollInterval: 250 * time.Millisecond,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, controller.Close()) }()

	task := framework.Task{
		Image: image,
		Volumes: []framework.Volume{
			{HostPath: "/etc", MountPath: "/input", ReadOnly: true},
			{SandboxPath: "results", MountPath: "/output"},
		},
		Command:   framework.Shell(`echo "the agent has $(grep -c : /input/passwd) users" >/output/users.txt`),
		Resources: framework.Resources{CPU: 0.5, Memory: 256 * framework.MiB, Disk: 256 * framework.MiB},
	}
	if _, err = controller.Run(ctx, &framework.Framework{
		Metadata: framework.Metadata{Name: key.Name},
		Spec:     framework.FrameworkSpec{TaskRoles: []framework.TaskRole{{Name: "count", Task: task}}},
	}); err != nil {
		return err
	}
	// The container is gone, and the sandbox has what it wrote.
	_, err = controller.Fetch(ctx, key.Name, framework.TaskSelector{}, "results/users.txt", out)
	return err
}
