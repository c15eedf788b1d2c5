package server_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/pipeline"
	"github.com/substorm-dev/substorm/framework/remote"
	"github.com/substorm-dev/substorm/framework/schedule"
	"github.com/substorm-dev/substorm/framework/server"
)

// signIn stands for a company's own check of a request's credentials.
func signIn(r *http.Request) (framework.User, error) {
	if r.Header.Get("Authorization") != "Bearer badge-of-ada" {
		return framework.User{}, errors.New("unknown badge")
	}
	return framework.User{Name: "ada", Groups: []string{"vision"}}, nil
}

// A program mounts the API beside its own handlers, with its own sign-in in place of tokens.
func Example() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		ctx, controller := context.Background(), cluster.Controller()

		service := controller.Service().With(pipeline.Kind(), schedule.Kind())
		api, err := server.New(server.Config{Service: service, Authenticate: signIn})
		if err != nil {
			log.Fatal(err)
		}
		mux := http.NewServeMux()
		mux.Handle("/substorm/", http.StripPrefix("/substorm", api))
		go func() { _ = service.Serve(ctx) }()

		for _, badge := range []string{"badge-of-ada", "forged"} {
			client, err := remote.New(remote.Config{URL: "http://localhost/substorm", Token: badge, HTTPClient: cluster.HTTPClient(mux)})
			if err != nil {
				log.Fatal(err)
			}
			info, err := client.Info(ctx)
			fmt.Println(info.User.Groups, err)
		}
	})
	// Output:
	// [vision] <nil>
	// [] not signed in: the server does not accept the request's credentials
}
