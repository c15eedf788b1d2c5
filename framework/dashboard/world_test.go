package dashboard_test

import (
	"context"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/dashboard"
	"github.com/substorm-dev/substorm/framework/experiment"
	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/pipeline"
	"github.com/substorm-dev/substorm/framework/schedule"
	"github.com/substorm-dev/substorm/framework/spec"
)

const (
	prefix = "/team/substorm"
	// home leads nowhere: the test kit's HTTP client takes every request to the handler.
	home = "http://localhost" + prefix
	// markup would run a script if it were not escaped.
	markup = `</pre></title>"'><script>ran=1</script><img src=x onerror=ran=1>`
)

var (
	ada = framework.User{Name: "ada", Groups: []string{"vision"}}
	bob = framework.User{Name: "bob"}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func allKinds(controller *framework.Controller) *framework.Service {
	trial := func(_ *spec.Experiment, t *spec.Trial) (*spec.Framework, error) {
		f := job("", "train", 1)
		f.Spec.TaskRoles[0].Task.Command = framework.Shell("echo loss=20; echo loss=" + t.Assignment("x"))
		return f, nil
	}
	return must(experiment.New(experiment.Config{Controller: controller, Trial: trial})).Service().With(pipeline.Kind(), schedule.Kind())
}

func job(name, role string, tasks int) *spec.Framework {
	return &spec.Framework{Metadata: spec.Metadata{Name: name}, Spec: spec.FrameworkSpec{TaskRoles: []spec.TaskRole{{
		Name: role, TaskNumber: &tasks, Task: spec.Task{Command: framework.Shell("true")},
	}}}}
}

func search(name string) *spec.Experiment {
	return &spec.Experiment{Metadata: spec.Metadata{Name: name}, Spec: spec.ExperimentSpec{
		Objective: spec.Objective{Type: spec.Minimize, ObjectiveMetricName: "loss"}, Algorithm: spec.Algorithm{AlgorithmName: "grid"},
		Parameters: []spec.Parameter{{Name: "x", ParameterType: spec.ParameterInt, FeasibleSpace: spec.FeasibleSpace{Min: "9", Max: "11"}}},
	}}
}

func stages(name string) *spec.Pipeline {
	return &spec.Pipeline{Metadata: spec.Metadata{Name: name}, Spec: spec.PipelineSpec{Stages: []spec.Stage{
		{Name: "prepare", Template: spec.TemplateOf(job("", "stage", 1))},
		{Name: "publish", DependsOn: []string{"prepare"}, Template: spec.TemplateOf(job("", "stage", 1))},
	}}}
}

func yearly(name string) *spec.Schedule {
	return &spec.Schedule{Metadata: spec.Metadata{Name: name}, Spec: spec.ScheduleSpec{Schedule: "0 0 1 6 *", Template: spec.TemplateOf(job("", "firing", 1))}}
}

func tokenFor(ctx context.Context, service *framework.Service, user framework.User) string {
	secret, _, err := service.CreateToken(ctx, framework.TokenOptions{User: user})
	return must(secret, err)
}

// world is a cluster on fake time, and two replicas of the dashboard that take turns to answer, under a prefix.
type world struct {
	*frameworktest.Cluster
	*testing.T
	service  *framework.Service
	replicas [2]*dashboard.Dashboard
	network  http.RoundTripper
}

func simulate(t *testing.T, test func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{Cluster: frameworktest.New(t), T: t}
		for i := range w.replicas {
			w.service = allKinds(w.NewController(w.Config()))
			w.replicas[i] = must(dashboard.New(dashboard.Config{Service: w.service}))
		}
		go func() { _ = w.service.Serve(t.Context()) }()
		turn := 0
		w.network = w.HTTPClient(http.StripPrefix(prefix, http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			turn++
			w.replicas[turn%2].ServeHTTP(out, r)
		}))).Transport
		test(w)
	})
}

func (w *world) submit(user framework.User, object spec.Object) spec.Object {
	return must(w.service.Submit(framework.WithConfinedUser(w.Context(), user), object))
}

// visitor keeps cookies and follows redirections, as a browser does.
type visitor struct {
	*world
	client *http.Client
}

func (w *world) stranger() visitor {
	return visitor{w, &http.Client{Transport: w.network, Jar: must(cookiejar.New(nil))}}
}

func (w *world) signedIn(user framework.User) visitor {
	v := w.stranger()
	v.post("/sign-in", "token="+tokenFor(w.Context(), w.service, user)).has(http.StatusOK, "Sign out")
	return v
}

type reply struct {
	from   visitor
	url    *url.URL
	status int
	header http.Header
	body   string
}

// request takes the names and the values of headers in turn.
func (v visitor) request(method, address, form string, headers ...string) reply {
	if strings.HasPrefix(address, "/") {
		address = home + address
	}
	r := must(http.NewRequestWithContext(v.Context(), method, address, strings.NewReader(form)))
	r.Header.Set("Accept", "text/html")
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	got, err := v.client.Do(r)
	if err != nil {
		v.Fatal(err)
	}
	defer func() { _ = got.Body.Close() }()
	return reply{v, got.Request.URL, got.StatusCode, got.Header, string(must(io.ReadAll(got.Body)))}
}

func (v visitor) get(address string, headers ...string) reply {
	return v.request(http.MethodGet, address, "", headers...)
}

func (v visitor) post(address, form string, headers ...string) reply {
	return v.request(http.MethodPost, address, form, headers...)
}

var tags = regexp.MustCompile(`(<[^>]*>|\s)+`)

func (r reply) text() string { return html.UnescapeString(tags.ReplaceAllString(r.body, " ")) }

// has checks that a page shows some texts in order.
func (r reply) has(status int, texts ...string) reply {
	r.from.Helper()
	rest, found := r.text(), r.status == status
	for i := 0; found && i < len(texts); i++ {
		_, rest, found = strings.Cut(rest, texts[i])
	}
	if !found {
		r.from.Fatalf("%s: want %d with %q, got %d with %s", r.url, status, texts, r.status, r.text())
	}
	return r
}

func (r reply) lacks(texts ...string) reply {
	r.from.Helper()
	for _, text := range texts {
		if strings.Contains(r.body, text) {
			r.from.Errorf("%s has %q: %s", r.url, text, r.text())
		}
	}
	return r
}

// address returns that which the group of a pattern finds in the page.
func (r reply) address(pattern string) string {
	r.from.Helper()
	found := regexp.MustCompile(pattern).FindStringSubmatch(r.body)
	if found == nil {
		r.from.Fatalf("%s has no %s: %s", r.url, pattern, r.body)
	}
	return must(r.url.Parse(html.UnescapeString(found[1]))).String()
}

func (r reply) follow(link string) reply {
	r.from.Helper()
	return r.from.get(r.address(`<a href="([^"]*)">` + regexp.QuoteMeta(link) + `</a>`))
}

func (r reply) press(verb string) reply {
	r.from.Helper()
	return r.from.post(r.address(`(?s)method="post" action="([^"]*runs/[^"]*)".*name="verb" value="`+verb+`"`), "verb="+verb)
}
