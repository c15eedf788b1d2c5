//go:build unix && !race

// Nearly all of this test's time is spent outside Go, so it is left out under the race detector.

package dashboard_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/dashboard"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
)

func TestInABrowser(t *testing.T) {
	if os.Getenv("SUBSTORM_TEST_REQUIRE_BROWSER") == "" {
		t.Skip("set SUBSTORM_TEST_REQUIRE_BROWSER=1, with Debian's chromium installed")
	}
	_, client := localtest.New(t, local.Config{})
	controller := must(framework.New(framework.Config{Client: client}))
	t.Cleanup(func() { must(0, controller.Close()) })
	service, admin := allKinds(controller), framework.User{Name: "ada", Admin: true}
	go func() { _ = service.Serve(t.Context()) }()
	var isAway, isBroken atomic.Bool
	pages := http.StripPrefix(prefix, must(dashboard.New(dashboard.Config{Service: service})))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isAway.Load() {
			panic(http.ErrAbortHandler)
		}
		if isBroken.Load() {
			ctx, fail := context.WithCancelCause(r.Context())
			fail(errors.New("the store is broken"))
			r = r.WithContext(ctx)
		}
		pages.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	home, gate := server.URL+prefix+"/", filepath.Join(t.TempDir(), "gate")
	submit := func(o spec.Object) spec.Object {
		return must(service.Submit(framework.WithConfinedUser(t.Context(), admin), o))
	}
	f := job("train", "worker", 1)
	f.Spec.Description = markup
	task := &f.Spec.TaskRoles[0].Task
	task.RetryPolicy.MaxRetryCount, task.Env = 1, map[string]string{"MARKUP": markup, "GATE": gate}
	task.Command = framework.Shell(`if [ -e "$GATE" ]; then printf '10%%\r90%%'; exec sleep 600; fi; echo "$MARKUP"; until [ -e "$GATE" ]; do sleep 0.1; done; exit 1`)
	link := dashboard.Link(home, submit(f))

	b := openTab(t)
	b.open(link, askedForToken)
	b.await(`document.activeElement.name == "token"`)
	b.enter(tokenFor(t.Context(), service, admin))
	b.sees(markup)
	b.await(`document.cookie == "" && !window.ran && document.title.includes("Running") && document.querySelector("#processes table")`)

	b.choose("main")
	b.sees("Attempt 0, process main\n" + markup)
	must(0, os.WriteFile(gate, nil, 0o600))
	b.sees("Attempt 1, process main\n90%")
	b.await(`!window.ran && document.querySelector("[name=attempt]").length == 3`)

	// What is being typed outlasts an update.
	b.choose("Work")
	b.sees("Yours, under way")
	b.press("/")
	b.call("Input.insertText", fields{"text": "tra"})
	others := []spec.Object{submit(search("tune")), submit(stages("churn")), submit(yearly("yearly"))}
	b.sees("yearly")
	b.enter("in")
	b.await(`location.search.includes("q=train") && !document.body.innerText.includes("yearly")`)

	b.choose("train")
	b.choose("Stop…")
	b.sees("Stop train, run 1?")
	b.press("Escape")
	b.await(`!document.querySelector(":popover-open") && document.title.includes("Running")`)
	b.press("Enter", "Tab", "Enter")
	b.sees("Stopped by")
	b.await(`document.title.includes("Stopped")`)

	b.call("Emulation.setDeviceMetricsOverride", fields{"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": false})
	b.call("Emulation.setEmulatedMedia", fields{"features": []fields{{"name": "prefers-color-scheme", "value": "dark"}}})
	for _, page := range [][2]string{
		{dashboard.Link(home, others[0]), "loss = 9"}, {dashboard.Link(home, others[1]), "2 succeeded"}, {dashboard.Link(home, others[2]), "Past runs"},
		{home + "queues", "No queues"}, {link, "Timeline"}, {home + "runs/default/train/task?role=worker&index=0", "90%"}, {home, "Yours"},
	} {
		b.open(page[0], page[1])
		b.await(`document.documentElement.scrollWidth <= innerWidth && getComputedStyle(document.body).backgroundColor == "rgb(18, 22, 28)"`)
	}
	if len(b.errors) > 0 {
		t.Errorf("the console has errors: %s", b.errors)
	}

	isAway.Store(true)
	b.sees("The server is away")
	submit(yearly("meanwhile"))
	isAway.Store(false)
	b.sees("meanwhile")
	b.await(`document.getElementById("away").hidden`)

	// A page that began as an error comes to life too.
	isBroken.Store(true)
	b.open(home+"runs/default/train/task?role=worker&index=0", "The store is broken")
	isBroken.Store(false)
	b.sees("90%")
	b.choose("Sign out")
	b.sees(askedForToken)
}
