package dashboard_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/dashboard"
	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/server"
)

// whoIs stands for a company's own sign-in. It trusts a header, which only a proxy in front must be able to set.
func whoIs(r *http.Request) (framework.User, error) {
	return framework.User{Name: r.Header.Get("X-Signed-In-As")}, nil
}

func mount(mux *http.ServeMux, service *framework.Service) error {
	pages, err := dashboard.New(dashboard.Config{Service: service, Authenticate: whoIs})
	if err != nil {
		return err
	}
	api, err := server.New(server.Config{Service: service, Authenticate: whoIs, Dashboard: pages})
	if err != nil {
		return err
	}
	mux.Handle("/substorm/", http.StripPrefix("/substorm", api))
	return nil
}

// A program mounts the dashboard with the API, under a prefix and behind its own sign-in.
func Example() {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		mux, service := http.NewServeMux(), cluster.Controller().Service()
		if err := mount(mux, service); err != nil {
			log.Fatal(err)
		}
		run, err := service.Submit(framework.WithUser(context.Background(), framework.User{Name: "ada"}), &framework.Framework{
			Metadata: framework.Metadata{Name: "train"},
			Spec:     framework.FrameworkSpec{TaskRoles: []framework.TaskRole{{Name: "worker", Task: framework.Task{Command: framework.Shell("./train")}}}},
		})
		if err != nil {
			log.Fatal(err)
		}
		link := dashboard.Link("https://example.com/substorm", run)
		fmt.Println(link)
		for _, user := range []string{"ada", "bob", ""} {
			request, reply := httptest.NewRequest(http.MethodGet, link, nil), httptest.NewRecorder()
			request.Header.Set("X-Signed-In-As", user)
			mux.ServeHTTP(reply, request)
			fmt.Printf("%q: %s\n", user, http.StatusText(reply.Code))
		}
	})
	// Output:
	// https://example.com/substorm/runs/default/train?run=1
	// "ada": OK
	// "bob": Forbidden
	// "": Unauthorized
}
