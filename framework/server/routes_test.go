package server_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/wire"
	"github.com/substorm-dev/substorm/framework/remote"
	"github.com/substorm-dev/substorm/framework/report"
	"github.com/substorm-dev/substorm/framework/server"
	"github.com/substorm-dev/substorm/framework/spec"
)

// sample is a request that Ada may make, or for an admin's route an admin. Its name is one of hers.
type sample struct{ name, query, body string }

func documentOf(object spec.Object) string {
	return string(must(json.Marshal(wire.Submitted{Value: object})))
}

var (
	resubmitted = sample{body: strings.Replace(documentOf(workers("live", 1)), `"apiVersion":""`, `"apiVersion":"substorm/v1"`, 1)}
	uploaded    = spec.File{Content: []byte("text")}.Hashed()
	live, done  = sample{name: "default/live"}, sample{name: "default/done"}

	samples = map[string]sample{
		"submit": resubmitted, "check": resubmitted, "diff": resubmitted, "plan": resubmitted, "submitManifest": resubmitted,
		"submitAll":    {body: "[" + resubmitted.body + "]"},
		"missingFiles": {body: `["` + uploaded.SHA256 + `"]`}, "putFile": {name: uploaded.SHA256, body: "text"},
		"info": {}, "list": {}, "watch": {}, "queues": {}, "gc": {query: "latest=true&dryRun=true"},
		"get": done, "summary": done, "getNotable": done, "runs": done, "history": done, "processes": done, "metrics": done, "logs": done, "events": done,
		"wait": done, "waitMetrics": done, "logsByForm": {name: done.name, body: "tail=1"}, "report": {name: done.name, query: "format=html"},
		"metricPoints": {name: done.name, query: "metric=loss"}, "fetch": {name: done.name, query: "path=out"},
		"retry":  {name: done.name, query: "dryRun=true"},
		"trials": {name: "default/search"}, "watchTrials": {name: "default/search"}, "trigger": {name: "default/yearly"},
		"endpoints": live, "watchEndpoints": live, "track": live, "waitForUpdate": live, "restart": live, "rollback": live,
		"scale": {name: live.name, body: `{"taskNumbers": {"worker": 1}}`}, "suspend": {name: "default/yearly"}, "resume": {name: "default/yearly"},
		"stop": {name: "default/stopped", body: `{"reason": "enough"}`}, "delete": {name: "default/deleted"}, "forget": {name: "default/forgotten"},
		"setQueues": {body: string(must(json.Marshal(queuesFor("ada"))))},
	}
)

func (w *world) giveAdaWork() {
	w.On("worker").Framework("live").Forever()
	w.On("worker").WriteFile("out", "text").Print("loss=1")
	api, measured := w.client(ada), workers("done", 1)
	measured.Spec.Metrics = &spec.Metrics{}
	for _, o := range []spec.Object{
		measured, withCommand(workers("live", 1), "./earlier"), search("search"),
		yearly("yearly"), yearly("stopped"), yearly("deleted"), workers("forgotten", 1),
	} {
		must(api.Submit(w.ctx, o))
	}
	w.Pass(3 * moment)
	must(api.Submit(w.ctx, workers("live", 1)))
}

// try returns the status of a route's sample, and the first line that has anything.
func (w *world) try(secret string, route *wire.Route) (status int, line string) {
	s := samples[route.ID]
	path, _ := route.URLPath(s.name)
	reply := w.open(secret, route.Method, path+"?"+s.query, s.body, wire.KeyHeader, route.ID)
	defer func() { _ = reply.Body.Close() }()
	for lines, err := bufio.NewReader(reply.Body), error(nil); strings.TrimSpace(line) == "" && err == nil; {
		line, err = lines.ReadString('\n')
	}
	return reply.StatusCode, line
}

// rules say whether a reply to a user who has no rights to Ada's work is as it should be.
var rules = map[wire.Rule]func(status int, reply string) bool{
	wire.MayRead:   isForbidden,
	wire.MayChange: isForbidden,
	wire.AdminOnly: isForbidden,
	wire.MaySubmit: func(status int, reply string) bool {
		return isForbidden(status, reply) || strings.Contains(reply, `"refusal":{"code":"Forbidden"`) && !strings.Contains(reply, `"changes"`)
	},
	wire.AnyUser: func(status int, reply string) bool {
		return status == http.StatusOK && !strings.Contains(reply, `"ada"`)
	},
}

func isForbidden(status int, _ string) bool { return status == http.StatusForbidden }

func TestEveryRouteHasARuleAndKeepsToIt(t *testing.T) {
	simulate(t, func(w *world) {
		w.giveAdaWork()
		adas, _ := w.token(ada)
		bobs, _ := w.token(bob)
		roots, _ := w.token(root)
		revoked, id := w.token(root)
		w.ok(w.service.RevokeToken(w.ctx, id))
		api := w.openAPI(adas)

		for _, route := range wire.Routes {
			if _, known := samples[route.ID]; !known || rules[route.Rule] == nil {
				t.Errorf("%s has no rule, or no sample to try it with", route.ID)
				continue
			}
			for _, secret := range []string{"", "substorm_guess", revoked} {
				if status, reply := w.try(secret, route); status != http.StatusUnauthorized || secret != "" && strings.Contains(reply, secret) {
					t.Errorf("%s with no valid token: %d %s", route.ID, status, reply)
				}
			}
			if status, reply := w.try(bobs, route); !rules[route.Rule](status, reply) {
				t.Errorf("%s for a stranger: %d %s, where the rule is: %s", route.ID, status, reply, route.Rule)
			}
			allowed := adas
			if route.Rule == wire.AdminOnly {
				allowed = roots
			}
			status, reply := w.try(allowed, route)
			if status != http.StatusOK {
				t.Errorf("%s for one who has the right: %d %s", route.ID, status, reply)
			}
			api.check(t, route, reply)
			if route.Keyed && !strings.Contains(samples[route.ID].query, "dryRun") {
				for _, line := range []string{`msg="change made" user=\w+`, `msg="change refused" user=bob`} {
					w.logHas(line + ` tokenID=\w{12} from=\S+ .*verb=` + route.ID + ` name=`)
				}
			}
		}
		for _, secret := range []string{adas, bobs, roots, revoked} {
			if strings.Contains(w.log.String(), secret) {
				t.Error("the log has a token")
			}
		}
		status, _ := w.request("", http.MethodGet, "/openapi.json", "")
		w.equal(status, http.StatusUnauthorized)
	})
}

func (w *world) logHas(pattern string) {
	w.t.Helper()
	if !regexp.MustCompile(pattern).MatchString(w.log.String()) {
		w.t.Errorf("no line of the log matches %s", pattern)
	}
}

// description is an OpenAPI document, as a reader of it sees it.
type description struct {
	Paths map[string]map[string]struct {
		OperationID, Description string
		Responses                map[string]struct {
			Content map[string]struct{ Schema *jsonschema.Schema }
		}
	}
	Components struct{ Schemas map[string]*jsonschema.Schema }
	// replies has the schema of each reply as a property, by the ID of its route.
	replies *jsonschema.Resolved
}

func (w *world) openAPI(secret string) (d description) {
	_, text := w.request(secret, http.MethodGet, "/openapi.json", "")
	w.ok(json.Unmarshal([]byte(strings.ReplaceAll(text, "#/components/schemas/", "#/$defs/")), &d))
	replies := &jsonschema.Schema{Defs: d.Components.Schemas, Properties: map[string]*jsonschema.Schema{}}
	for _, schema := range replies.Defs {
		schema.AdditionalProperties = &jsonschema.Schema{Not: &jsonschema.Schema{}} // so that a field which it lacks is found
	}
	for _, path := range d.Paths {
		for _, op := range path {
			for _, content := range op.Responses["200"].Content {
				if content.Schema != nil {
					replies.Properties[op.OperationID] = content.Schema
				}
			}
		}
	}
	d.replies = must(replies.Resolve(nil))
	return d
}

// check holds a reply to the schema that the document gives for it.
func (d description) check(t *testing.T, route *wire.Route, reply string) {
	op := d.Paths[wire.Prefix+route.Path][strings.ToLower(route.Method)]
	if op.OperationID != route.ID || op.Description != string(route.Rule) {
		t.Errorf("the document has %+v for %s", op, route.ID)
	}
	if route.Form == wire.Bytes {
		return
	}
	var value any
	unreadable := json.Unmarshal([]byte(reply), &value)
	if err := errors.Join(unreadable, d.replies.Validate(map[string]any{route.ID: value})); err != nil {
		t.Errorf("the reply to %s is not as the document says: %.600v", route.ID, err)
	}
}

func TestTheClientHasEveryRoute(t *testing.T) {
	elsewhere := map[string]string{"missingFiles": "submit", "putFile": "submit", "logsByForm": "logs", "gc": "GC"}
	for _, route := range wire.Routes {
		name := route.ID
		if other, ok := elsewhere[name]; ok {
			name = other
		}
		if _, ok := reflect.TypeFor[*remote.Client]().MethodByName(strings.ToUpper(name[:1]) + name[1:]); !ok {
			t.Errorf("the client has no method for %s", route.ID)
		}
	}
}

func TestAReportIsTheSameThroughTheServer(t *testing.T) {
	simulate(t, func(w *world) {
		w.On("worker").Print("loss=1")
		api := w.client(ada)
		must(api.Run(w.ctx, search("search")))
		for _, format := range []report.Format{report.HTML, report.CSV, report.JSON} {
			var direct, served, gathered strings.Builder
			w.ok(report.Write(w.ctx, w.service, "search", format, &direct))
			w.ok(api.Report(w.ctx, "search", string(format), &served))
			w.ok(report.Write(w.ctx, api, "search", format, &gathered))
			w.equal([]string{served.String(), gathered.String()}, []string{direct.String(), direct.String()})
		}
		w.fails(api.Report(w.ctx, "search", "pdf", io.Discard), framework.ErrInvalid, framework.ErrorInvalid)
	})
}

func TestBadRequestsAreToldWhy(t *testing.T) {
	simulate(t, func(w *world) {
		secret, _ := w.token(ada)
		job := documentOf(workers("job", 1))
		misspelt := strings.Replace(documentOf(stages("steps", workers("", 1))), "taskNumber", "taskNumbr", 1)
		deep := strings.Repeat(`{"kind": "Schedule", "spec": {"template": `, 50) + "null" + strings.Repeat("}}", 50)
		for _, c := range []struct {
			request, body string
			status        int
			says          string
		}{
			{"GET /nothing", "", 404, "no such method and path"},
			{"PATCH /objects", "", 404, "no such method and path"},
			{"GET /objects?limt=1", "", 400, `no parameter \"limt\"`},
			{"GET /objects?limit=many", "", 400, "limit must be a whole number"},
			{"GET /objects?limit=1&limit=2", "", 400, "more than once"},
			{"GET /watch?unfinished=yes", "", 400, "must be true or false"},
			{"GET /objects?a=%", "", 400, "query cannot be read"},
			{"POST /gc?olderThan=week", "", 400, "such as 720h"},
			{"POST /objects", "", 400, "must be an object"},
			{"POST /objects", "kind: Framework", 400, "invalid character"},
			{"POST /objects", job + job, 400, "more than one JSON value"},
			{"POST /objects", `{"kind": "Job"}`, 400, `"field":"kind"`},
			{"POST /objects", misspelt, 400, "taskNumbr"},
			{"POST /objects", deep, 400, "more than 32 deep"},
			{"POST /objects", strings.Repeat(" ", 5000), 413, "at most 4Ki"},
			{"POST /manifests", strings.Repeat(" ", 5000), 413, "at most 4Ki"},
			{"POST /objects/default/job/suspend", `{"for": "1h"}`, 400, `unknown field \"for\"`},
			{"POST /objects/default/job/scale", `{"taskNumbers": 3}`, 400, "taskNumbers"},
			{"PUT /files/" + uploaded.SHA256, "other text", 400, "does not have the SHA-256"},
			{"PUT /queues", "", 400, "must be a configuration"},
		} {
			method, path, _ := strings.Cut(c.request, " ")
			if status, reply := w.request(secret, method, wire.Prefix+path, c.body); status != c.status || !strings.Contains(reply, c.says) {
				t.Errorf("%s: got %d %s, want %d and %s", c.request, status, reply, c.status, c.says)
			}
		}
		status, _ := w.request(secret, http.MethodPost, wire.Prefix+"/objects", job, "Sec-Fetch-Site", "cross-site")
		w.equal(status, http.StatusForbidden)
		status, _ = w.request(secret, http.MethodPost, wire.Prefix+"/objects", job, wire.KeyHeader, strings.Repeat("k", 201))
		w.equal(status, http.StatusBadRequest)
	}, func(w *world) { w.serverConfig.Limits.BodyBytes = 4096 })
}

const twoSchedules = `apiVersion: batch/v1
kind: CronJob
metadata: {name: first}
spec:
  schedule: "@yearly"
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: x, command: [./work]}]}}}}
---
apiVersion: substorm/v1
kind: Schedule
metadata: {name: second}
spec:
  schedule: "@yearly"
  template:
    apiVersion: substorm/v1
    kind: Framework
    spec:
      taskRoles:
      - name: worker
        taskNumber: 1
        task: {command: ./work}
`

func TestAManifestIsSubmittedWholeOrItsFaultsHaveLines(t *testing.T) {
	simulate(t, func(w *world) {
		api := w.clientOver(ada, lossy(w.http.Transport, func() {}))
		faultsOf := func(text string, options remote.ManifestOptions) (places []string) {
			refusal, _ := errors.AsType[*remote.Error](errOf(api.SubmitManifest(w.ctx, []byte(text), options)))
			for _, fault := range refusal.Faults {
				places = append(places, fmt.Sprint(refusal.Code, " ", fault.Line, " ", fault.Field))
			}
			return places
		}
		const role = "spec.template.spec.taskRoles[0]."
		faulty := strings.NewReplacer("taskNumber: 1", "taskNumber: -1", "{name: first}", "{name: First!}").Replace(twoSchedules)
		w.equal(faultsOf(faulty, remote.ManifestOptions{}), []string{"Invalid 3 metadata.name", "Invalid 19 " + role + "taskNumber"})
		withFile := strings.Replace(twoSchedules, "{command: ./work}", "{command: ./work, files: [server.go]}", 1)
		w.equal(faultsOf(withFile, remote.ManifestOptions{}), []string{"Invalid 20 " + role + "task.files[0]"})

		must(api.Submit(w.ctx, &spec.Framework{Metadata: spec.Metadata{Name: "second", Namespace: "team"}, Spec: spec.FrameworkSpec{
			ExecutionType: spec.ExecutionCreate, TaskRoles: workers("", 1).Spec.TaskRoles,
		}}))
		w.equal(faultsOf(twoSchedules, remote.ManifestOptions{}), []string{"Invalid 10 metadata.name"})
		w.ok(api.Delete(w.ctx, "team/second"))
		w.Pass(moment)

		w.equal(len(must(api.SubmitManifest(w.ctx, []byte(twoSchedules), remote.ManifestOptions{DryRun: true})).Plans), 2)
		w.equal(len(must(api.List(w.ctx, framework.ListOptions{})).Objects), 0)
		result := must(api.SubmitManifest(w.ctx, []byte(twoSchedules), remote.ManifestOptions{Create: true, Set: []string{"spec.timeZone=Asia/Tokyo"}}))
		w.equal([]string{result.Objects[0].Key(), result.Objects[1].(*spec.Schedule).Spec.TimeZone}, []string{"team/first", "Asia/Tokyo"})

		info := must(api.Info(w.ctx))
		w.equal([]any{info.User, info.Aurora.Role, info.Site.Namespace, info.OwnAccount}, []any{ada, "ada", "team", false})
	}, func(w *world) { w.serverConfig.Site = server.Site{Namespace: "team", IgnoreImages: true} })
}

func TestRevocationAndExpiryEndEveryStream(t *testing.T) {
	simulate(t, func(w *world) {
		w.On("worker").Print("up").Forever()
		must(w.client(ada).Submit(w.ctx, workers("job", 1)))
		w.Pass(moment)
		for _, expiresAfter := range []time.Duration{0, 2 * time.Second} {
			secret, token, err := w.service.CreateToken(w.ctx, framework.TokenOptions{User: ada, ExpiresAfter: expiresAfter})
			w.ok(err)
			api := must(remote.New(remote.Config{URL: address, Token: secret, HTTPClient: w.http}))
			raw := w.open(secret, http.MethodGet, wire.Prefix+"/watch", "")
			streams := []func() (any, error){
				background(func() (any, error) { return api.Wait(w.ctx, "job") }),
				background(func() (any, error) { return collect(api.Events(w.ctx, "job")) }),
				background(func() (any, error) { return collect(api.Logs(w.ctx, "job", framework.LogQuery{Follow: true})) }),
			}
			w.Pass(2 * time.Second)
			if expiresAfter == 0 {
				w.ok(w.service.RevokeToken(w.ctx, token.ID))
			}
			ended := time.Now()
			w.contains(string(must(io.ReadAll(raw.Body))), `{"end":true,"error":{"code":"Unauthenticated"`)
			w.ok(raw.Body.Close())
			for _, stream := range streams {
				w.fails(errOf(stream()), framework.ErrUnauthenticated, framework.ErrorUnauthenticated)
			}
			if late := time.Since(ended); late > 100*time.Millisecond {
				t.Errorf("the streams went on for %v", late)
			}
		}
	})
}

func TestAFunctionCanTakeThePlaceOfTokens(t *testing.T) {
	var dismissed time.Time
	simulate(t, func(w *world) {
		dismissed = time.Now().Add(time.Second)
		secret, _ := w.token(root)
		for _, badge := range []string{"", "forged"} {
			status, reply := w.request(secret, http.MethodGet, wire.Prefix+"/info", "", "Badge", badge)
			w.equal([]any{status, strings.Contains(reply+w.log.String(), "forged")}, []any{http.StatusUnauthorized, false})
		}
		borrowed := workers("job", 1)
		borrowed.Spec.Aurora.Role = "bob"
		status, _ := w.request("", http.MethodPost, wire.Prefix+"/objects", documentOf(borrowed), "Badge", "ada")
		w.equal(status, http.StatusForbidden)
		_, reply := w.request("", http.MethodGet, wire.Prefix+"/watch", "", "Badge", "ada")
		w.contains(reply, "CaughtUp", "Unauthenticated")
	}, func(w *world) {
		w.serverConfig.Authenticate = func(r *http.Request) (framework.User, error) {
			badge := r.Header.Get("Badge")
			if !slices.Contains([]string{"ada", ""}, badge) || time.Now().After(dismissed) {
				return root, fmt.Errorf("the badge %s is not valid", badge)
			}
			return framework.User{Name: badge}, nil
		}
	})
}

func TestATokenInPlaceOfANameIsNeitherLoggedNorRepeated(t *testing.T) {
	simulate(t, func(w *world) {
		secret, _ := w.token(ada)
		said := fmt.Sprint(w.client(ada).Stop(w.ctx, secret+strings.Repeat("x", 2000)))
		w.contains(w.log.String(), "change refused")
		w.equal([]bool{strings.Contains(said+w.log.String(), secret), len(w.log.String()) > 1000}, []bool{false, false})
	})
}

func TestAClientSaysHowManyRunsAreKept(t *testing.T) {
	simulate(t, func(w *world) {
		w.On("worker").Exit(1)
		secret, _ := w.token(ada)
		keeping := func(runs int) *remote.Client {
			return must(remote.New(remote.Config{URL: address, Token: secret, HTTPClient: w.http, KeptRuns: runs}))
		}
		for _, runs := range []int{2, 0, 0} {
			w.fails(errOf(keeping(runs).Run(w.ctx, workers("job", 1))), framework.ErrFailed, framework.ErrorFailed)
		}
		w.equal(len(must(w.service.Runs(w.ctx, "job"))), 2)
		must(keeping(1).Retry(w.ctx, "job", nil, framework.RetryOptions{}))
		w.equal(len(must(w.service.Runs(w.ctx, "job"))), 1)
		status, _ := w.request(secret, http.MethodPost, wire.Prefix+"/objects?keptRuns=-1", documentOf(workers("other", 1)))
		w.equal(status, http.StatusBadRequest)
	})
}
