package remote_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/remote"
	"github.com/substorm-dev/substorm/framework/server"
)

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// operate does the operator's part: it starts a server, and makes a token for Ada.
func operate(cluster *frameworktest.Cluster) (url, token string, httpClient *http.Client) {
	ctx, service := context.Background(), cluster.Controller().Service()
	go func() { _ = service.Serve(ctx) }()
	api, err := server.New(server.Config{Service: service})
	exitOn(err)
	token, _, err = service.CreateToken(ctx, framework.TokenOptions{User: framework.User{Name: "ada"}})
	exitOn(err)
	return "http://localhost", token, cluster.HTTPClient(api)
}

func Example() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		cluster.On("worker").Print("out of patience").Exit(3)
		url, token, httpClient := operate(cluster)
		ctx := context.Background()
		job := &framework.Framework{
			Metadata: framework.Metadata{Name: "train"},
			Spec:     framework.FrameworkSpec{TaskRoles: []framework.TaskRole{{Name: "worker", Task: framework.Task{Command: framework.Shell("./train")}}}},
		}

		client, err := remote.New(remote.Config{URL: url, Token: token, HTTPClient: httpClient})
		exitOn(err)
		final, err := client.Run(ctx, job)
		if failure, failed := errors.AsType[*framework.FailedError](err); failed {
			fmt.Println("the work of", final.Meta().User, "has failed with code", failure.Outcome.Code)
		}

		for line, err := range client.Logs(ctx, "train", framework.LogQuery{}) {
			exitOn(err)
			fmt.Println(line.Text)
		}
		fmt.Println(errors.Is(client.Suspend(ctx, "train"), framework.ErrFinished))
	})
	// Output:
	// the work of ada has failed with code 3
	// out of patience
	// true
}

func ExampleClient_SubmitManifest() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		url, token, httpClient := operate(cluster)
		client, err := remote.New(remote.Config{URL: url, Token: token, HTTPClient: httpClient})
		exitOn(err)

		_, err = client.SubmitManifest(context.Background(), []byte(`apiVersion: substorm/v1
kind: Framework
metadata: {name: train}
spec:
  taskRoles:
  - name: worker
    taskNumber: -1
    task: {command: ./train}
`), remote.ManifestOptions{})
		if refusal, sent := errors.AsType[*remote.Error](err); sent {
			for _, fault := range refusal.Faults {
				fmt.Println(refusal.Code, "on line", fault.Line, "in", fault.Field)
			}
		}
	})
	// Output: Invalid on line 7 in spec.taskRoles[0].taskNumber
}
