package server_test

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/wire"
	"github.com/substorm-dev/substorm/framework/spec"
)

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// FuzzRequest sends one request to a server that has no cluster. Whatever it is, the answer must be in the
// API's form, blame the caller if it is a refusal, take little memory, and neither show nor change another user's work.
func FuzzRequest(f *testing.F) {
	for i, route := range wire.Routes {
		s := samples[route.ID]
		f.Add(uint8(i), s.name, s.query, s.body, route.ID)
	}
	add := func(route *wire.Route, name, query, body string) {
		f.Add(uint8(slices.Index(wire.Routes, route)), name, query, body, "")
	}
	for _, object := range []spec.Object{search("search"), yearly("yearly"), stages("stages", workers("", 2))} {
		add(wire.Submit.Route, "", "create=true", documentOf(object))
		add(wire.MakePlan.Route, "", "", documentOf(object))
	}
	add(wire.Manifest.Route, "", "dryRun=true&set=a=b", "apiVersion: batch/v1\nkind: Job\nmetadata: {name: j}\n"+
		"spec: {completions: 3, template: {spec: {restartPolicy: Never, containers: [&c {name: c, image: i, command: [x]}]}}}\n")
	add(wire.List.Route, "", "labels=a in (b,c),!d&limit=1&continue=default/a&unfinished=true", "")
	add(wire.Watch.Route, "", "after=1.1&kind=Framework", "")
	add(wire.Logs.Route, "default/live", "follow=true&tail=1&taskRole=worker&index=0", "")
	add(wire.Get.Route, "default/private#1", "", "")

	f.Fuzz(func(t *testing.T, number uint8, name, query, body, key string) {
		route := wire.Routes[int(number)%len(wire.Routes)]
		path, ok := route.URLPath(name)
		if !ok {
			return
		}
		synctest.Test(t, func(t *testing.T) {
			const private = "the command of another user"
			r := newRig(t, framework.NewMemoryStore())
			bobs := must(r.service.Submit(framework.WithConfinedUser(t.Context(), bob), withCommand(workers("private", 1), private)))
			for _, object := range []spec.Object{workers("live", 2), workers("done", 1), search("search"), yearly("yearly")} {
				must(r.service.Submit(framework.WithConfinedUser(t.Context(), ada), object))
			}
			ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
			defer cancel()
			secret, reply := r.token(ada), httptest.NewRecorder()
			request := httptest.NewRequestWithContext(ctx, route.Method, path, strings.NewReader(body))
			request.URL.RawQuery = query
			request.Header.Set("Authorization", "Bearer "+secret)
			request.Header.Set(wire.KeyHeader, key)
			before := allocated()
			r.server.ServeHTTP(reply, request)
			if used := allocated() - before; used > 256<<20+1000*uint64(len(body)) {
				t.Errorf("it has taken %d MiB", used>>20)
			}
			if text := reply.Body.String(); strings.Contains(text, private) || strings.Contains(text, secret) {
				t.Errorf("the reply gives something away: %s", text)
			}
			if now := must(r.service.Get(t.Context(), "private")); now.Meta().Ref() != bobs.Meta().Ref() || now.Meta().Generation != 1 {
				t.Errorf("another user's work has become %+v", now)
			}
			if reply.Code != http.StatusTemporaryRedirect { // to a path without its empty parts
				checkForm(t, route, reply)
			}
		})
	})
}

func checkForm(t *testing.T, route *wire.Route, reply *httptest.ResponseRecorder) {
	if route.Form == wire.Bytes && reply.Code == http.StatusOK {
		return
	}
	for line := range bytes.Lines(reply.Body.Bytes()) {
		if len(line) > 1 && !json.Valid(line) {
			t.Errorf("the reply is not JSON: %s", line)
		}
		var failure wire.Failure
		_ = json.Unmarshal(line, &failure) // a list has no error
		if e := failure.Error; e == nil && reply.Code != http.StatusOK || e != nil && e.Code.HTTPStatus() == http.StatusInternalServerError {
			t.Errorf("the reply is %d %s", reply.Code, line)
		}
	}
}
