package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/realis"
)

const (
	password    = "open sesame"
	twoSteps    = `{"steps": [{"name": "build", "run": "make"}, {"name": "test", "run": "make test", "timeoutSeconds": 600}]}`
	withService = `{"service": {"run": "./db", "ready": "./ping"}, "steps": [{"name": "test", "run": "make test"}]}`
)

// A user makes requests of the service.
type user struct {
	t      *testing.T
	client *http.Client
	url    string
}

// serve starts the service on the kit's cluster, whose store outlives it.
func serve(t *testing.T, cluster *frameworktest.Cluster) (user, *framework.Controller) {
	return serveWith(t, cluster, cluster.Config())
}

func serveWith(t *testing.T, cluster *frameworktest.Cluster, config framework.Config) (user, *framework.Controller) {
	config.Classify = retryFlakes
	controller := cluster.NewController(config)
	go func() { _ = controller.Serve(t.Context()) }()
	return user{t, cluster.HTTPClient(newHandler(controller, prometheus.NewRegistry(), password)), "http://ci"}, controller
}

// request takes a method and a path, a body, and the names and values of headers.
func (u user) request(call, body string, headers ...string) *http.Response {
	u.t.Helper()
	method, path, _ := strings.Cut(call, " ")
	r, err := http.NewRequestWithContext(u.t.Context(), method, u.url+path, strings.NewReader(body))
	if err != nil {
		u.t.Fatal(err)
	}
	r.SetBasicAuth("ci", password)
	for header := range slices.Chunk(headers, 2) {
		r.Header.Set(header[0], header[1])
	}
	response, err := u.client.Do(r)
	if err != nil {
		u.t.Fatal(err)
	}
	return response
}

var tags = regexp.MustCompile(`<[^>]*>`)

// gets wants a status, and these words in the answer as a browser would show it.
func (u user) gets(status int, words, call, body string, headers ...string) {
	u.t.Helper()
	response := u.request(call, body, headers...)
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	text := strings.Join(strings.Fields(tags.ReplaceAllString(string(answer), "")), " ")
	if err != nil || response.StatusCode != status || !strings.Contains(text, words) {
		u.t.Fatalf("%s gave %s, %v and\n%s\nwant %d and %q", call, response.Status, err, text, status, words)
	}
}

// creates wants a request with this key to give the first build of app.
func (u user) creates(build, key string) {
	u.t.Helper()
	u.gets(http.StatusCreated, "/builds/app/1", "POST /builds/app", build, "Idempotency-Key", key)
}

func (u user) sees(words string) {
	u.t.Helper()
	u.gets(http.StatusOK, words, "GET /builds/app/1", "")
}

// events yields the last id and the data of each whole event in the log, as a browser's EventSource does.
func (u user) events(id string) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		response := u.request("GET /builds/app/1/log", "", "Last-Event-ID", id)
		defer func() { _ = response.Body.Close() }()
		event := map[string]string{"id": id}
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			field, value, _ := strings.Cut(lines.Text(), ": ")
			event[field] = value
			if field == "" && !yield(event["id"], event["data"]) {
				return
			}
		}
	}
}

// line returns the data of a line's event.
func line(attempt int, step, text string) string {
	return fmt.Sprintf(`{"attempt":%d,"step":%q,"text":%q}`, attempt, step, text)
}

// reads wants exactly these events from an id to the end of the log.
func (u user) reads(id string, want ...string) {
	u.t.Helper()
	var got []string
	for _, data := range u.events(id) {
		got = append(got, data)
	}
	if !slices.Equal(got, want) {
		u.t.Fatalf("the log has %q, want %q", got, want)
	}
}

func TestThePageShowsEachStepAndItsTimeLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := frameworktest.New(t)
		cluster.On("steps").Process("build").Sleep(time.Minute)
		cluster.On("steps").Process("test").Forever()
		u, _ := serve(t, cluster)
		u.creates(twoSteps, "push-1")

		cluster.Pass(5 * time.Minute)
		u.sees("build Succeeded 1m0s 0 test Running 4m0s")
		cluster.Pass(time.Hour)
		u.sees("Failed process test ran longer than its timeoutSeconds, 600")
		u.sees("test Failed 10m0s -370")
	})
}

func TestOnlyNetworkTroubleIsRetriedAndOnlyTwice(t *testing.T) {
	for text, runs := range map[string]int{"Connection reset by peer": 3, "syntax error": 1} {
		synctest.Test(t, func(t *testing.T) {
			cluster := frameworktest.New(t)
			cluster.On("steps").Process("build").PrintErr(text).Exit(1)
			u, _ := serve(t, cluster)
			u.creates(twoSteps, "push-1")
			var want []string
			for attempt := range runs {
				want = append(want, line(attempt, "build", text))
			}
			u.reads("", append(want, `"Failed"`)...)
		})
	}
}

func TestARequestIsSafeToRepeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := frameworktest.New(t)
		builds := cluster.On("steps").Process("build").Sleep(time.Minute)
		cluster.On("steps")
		u, _ := serve(t, cluster)
		u.creates(twoSteps, "push-1")
		u.creates(twoSteps, "push-1")
		u.gets(http.StatusConflict, "run 1 has not finished", "POST /builds/app", twoSteps, "Idempotency-Key", "push-2")
		u.gets(http.StatusUnprocessableEntity, "another request", "POST /builds/app", withService, "Idempotency-Key", "push-1")

		cluster.Pass(time.Hour)
		u.gets(http.StatusCreated, "/builds/app/2", "POST /builds/app", twoSteps, "Idempotency-Key", "push-2")
		u.creates(twoSteps, "push-1")
		u.gets(http.StatusOK, "", "POST /builds/app/1/stop", "")
		cluster.Pass(time.Hour)
		u.gets(http.StatusOK, "app #2: Succeeded", "GET /builds/app/2", "")
		if runs := builds.Processes(); len(runs) != 2 {
			t.Errorf("two pushes ran %v", runs)
		}
	})
}

func TestStepsFindTheirServiceAndCanBeRestartedAndStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := frameworktest.New(t)
		cluster.On("service").Forever()
		steps := cluster.On("steps").Forever()
		u, _ := serve(t, cluster)
		u.creates(withService, "push-1")
		cluster.Pass(time.Minute)

		for _, role := range []string{"service", "steps"} {
			u.gets(http.StatusOK, "", "POST /builds/app/1/restart?role="+role, "")
			cluster.Pass(time.Minute)
			u.sees(role + ", attempt 1")
		}
		u.sees("The service is at " + steps.Processes()[1].Env["FB_SERVICE_ADDRESSES"] + " ")

		u.gets(http.StatusOK, "", "POST /builds/app/1/stop?reason=<b>outdated", "")
		u.reads("", `"Stopped"`)
		u.sees("It was stopped: &lt;b&gt;outdated")
	})
}

func TestABuildAndItsLogGoOnAfterAKill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := frameworktest.New(t)
		cluster.On("steps").Process("build").Print("before").Sleep(time.Minute).Print("meanwhile")
		cluster.On("steps").Process("test").Sleep(5 * time.Minute).Print("after")
		u, first := serve(t, cluster)
		u.creates(twoSteps, "push-1")

		var last string
		for id, data := range u.events("") {
			if data != line(0, "build", "before") {
				t.Fatalf("the log begins with %s", data)
			}
			last = id
			cluster.Kill(first)
			break
		}
		cluster.Pass(3 * time.Minute)

		u, _ = serve(t, cluster)
		u.creates(twoSteps, "push-1")
		u.reads(last, line(0, "build", "meanwhile"), line(0, "test", "after"), `"Succeeded"`)
		if runs := cluster.Processes(); len(runs) != 2 {
			t.Errorf("two steps ran as %v", runs)
		}
	})
}

func TestALogThatCannotBeReadHasNoVerdictYet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := frameworktest.New(t)
		cluster.On("steps").Print("ok")
		var mended atomic.Bool
		access := cluster.Scheduler().ClientConfig()
		access.WrapTransport = func(next http.RoundTripper) http.RoundTripper {
			return promhttp.RoundTripperFunc(func(r *http.Request) (*http.Response, error) {
				if strings.HasPrefix(realis.MethodOf(r.Context()), "observer/") && !mended.Load() {
					return nil, errors.New("no route to the agent")
				}
				return next.RoundTrip(r)
			})
		}
		client, err := realis.New(access)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = client.Close() })
		config := cluster.Config()
		config.Client = client
		u, _ := serveWith(t, cluster, config)
		u.creates(twoSteps, "push-1")
		cluster.Pass(time.Hour)

		u.gets(http.StatusOK, "no route to the agent", "GET /builds/app/1/log", "")
		for _, data := range u.events("") {
			if data == `"Succeeded"` {
				t.Error("the verdict came before the output")
			}
		}
		mended.Store(true)
		u.reads("", line(0, "build", "ok"), line(0, "test", "ok"), `"Succeeded"`)
	})
}

func TestBadRequestsRunNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := frameworktest.New(t) // It has no script, so any process fails the test.
		u, _ := serve(t, cluster)
		refuses := func(status int, words, body string, headers ...string) {
			t.Helper()
			u.gets(status, words, "POST /builds/app", body, append([]string{"Idempotency-Key", "push-1"}, headers...)...)
		}
		refuses(http.StatusUnauthorized, "password", twoSteps, "Authorization", "")
		refuses(http.StatusUnauthorized, "password", twoSteps, "Authorization", "Basic Y2k6Z3Vlc3M=")
		refuses(http.StatusForbidden, "cross-origin", twoSteps, "Sec-Fetch-Site", "cross-site")
		refuses(http.StatusForbidden, "cross-origin", twoSteps, "Origin", "http://elsewhere.test")
		refuses(http.StatusBadRequest, "Idempotency-Key", twoSteps, "Idempotency-Key", "")
		refuses(http.StatusBadRequest, `unknown field "step"`, `{"step": []}`)
		refuses(http.StatusBadRequest, "command: is empty", `{"steps": [{"name": "build"}]}`)
		refuses(http.StatusBadRequest, "too large", strings.Repeat(" ", 1<<20)+twoSteps)
		cluster.Pass(time.Minute)
		u.gets(http.StatusNotFound, "not found", "GET /builds/app/1", "")
		u.gets(http.StatusNotFound, "not found", "GET /builds/app/1/log", "")
	})
}

func TestHealthAndMetrics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := frameworktest.New(t)
		cluster.On("steps")
		u, _ := serve(t, cluster)
		u.creates(twoSteps, "push-1")
		u.reads("", `"Succeeded"`)
		u.gets(http.StatusOK, "serving", "GET /readyz", "")
		u.gets(http.StatusOK, `substorm_frameworks{state="Succeeded"} 1`, "GET /metrics", "")
	})
}
