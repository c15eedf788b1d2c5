package remote_test

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/wire"
	"github.com/substorm-dev/substorm/framework/remote"
)

const token = "substorm_secret"

func TestATokenGoesInClearOnlyToLoopback(t *testing.T) {
	for url, allowed := range map[string]bool{
		"http://localhost:8080": true, "http://127.0.0.2": true, "http://[::1]:80/under/": true, "https://substorm.example": true,
		"http://substorm.example": false, "HTTP://192.0.2.1": false, "http://localhost.example": false, "http://127.0.0.1.example": false,
	} {
		if _, err := remote.New(remote.Config{URL: url, Token: token}); (err == nil) != allowed || !allowed && !errors.Is(err, remote.ErrCleartext) {
			t.Errorf("%s: %v", url, err)
		}
		client, err := remote.New(remote.Config{URL: url, Token: token, AllowCleartext: true})
		if err != nil || strings.Contains(fmt.Sprintf("%+v %#v", client, client), token) {
			t.Errorf("%s, where that is allowed: %+v, %v", url, client, err)
		}
	}
}

func TestABadConfigIsRefusedWithoutItsSecrets(t *testing.T) {
	for _, config := range []remote.Config{
		{}, {URL: token}, {URL: "localhost:8080"}, {URL: "https://ada:" + token + "@localhost"}, {URL: "https://localhost/?token=" + token},
		{URL: "https://localhost", Token: token + "\n"}, {URL: "https://localhost", Patience: -1},
	} {
		if _, err := remote.New(config); err == nil || strings.Contains(err.Error(), token) {
			t.Errorf("%q: %v", config.URL, err)
		}
	}
}

func clientOf(t *testing.T, url string) *remote.Client {
	t.Helper()
	// A call that were wrongly repeated would outlast the test.
	client, err := remote.New(remote.Config{URL: url, Token: token, Patience: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func serve(t *testing.T, handler http.HandlerFunc) *remote.Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return clientOf(t, server.URL)
}

func TestWhatIsNoServerFailsAtOnce(t *testing.T) {
	gone, untrusted := httptest.NewServer(nil), httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	clients := map[string]*remote.Client{
		"refused":     clientOf(t, gone.URL),
		"certificate": clientOf(t, untrusted.URL),
		"HTTP 200":    serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") }),
		"HTTP 404": serve(t, func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, r.Header.Get("Authorization"), http.StatusNotFound)
		}),
		"HTTP 307": serve(t, func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		}),
	}
	gone.Close()
	for says, client := range clients {
		err := client.Stop(t.Context(), "job")
		if !errors.Is(err, framework.ErrServerUnavailable) || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), token) {
			t.Errorf("got %v, want %s", err, says)
		}
	}
}

func TestARequestIsRepeatedWhenTheServerSaysWhen(t *testing.T) {
	for retryAfter, want := range map[string]error{"0": nil, "": framework.ErrTooMany, "86400": framework.ErrTooMany} {
		first := make(chan bool, 1)
		first <- true
		close(first)
		client := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			if w.Header().Set(wire.VersionHeader, "1"); <-first {
				w.Header().Set("Retry-After", retryAfter)
				w.WriteHeader(http.StatusTooManyRequests)
			}
			fmt.Fprint(w, "{}")
		})
		if err := client.Stop(t.Context(), "job"); !errors.Is(err, want) {
			t.Errorf("Retry-After %q: got %v, want %v", retryAfter, err, want)
		}
	}
}

func TestADownloadThatBreaksOffIsAnError(t *testing.T) {
	client := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(wire.VersionHeader, "1")
		w.Header().Set("Content-Length", "100")
		fmt.Fprint(w, "half")
	})
	var out strings.Builder
	if n, err := client.Fetch(t.Context(), "job", framework.TaskSelector{}, "out", &out); n != 4 || !errors.Is(err, framework.ErrServerUnavailable) {
		t.Errorf("got %q and %v", out.String(), err)
	}
}

func TestLogsResumeFromALongCursorAndTellOfAnErrorOnce(t *testing.T) {
	long := strings.Repeat("c", 5000)
	client := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(wire.VersionHeader, "1")
		fmt.Fprintln(w, `{"item": {"taskRole": "lost", "error": {"code": "NotFound", "message": "it is gone"}}}`)
		if r.Method == http.MethodGet {
			fmt.Fprintf(w, `{"item": {"text": "a"}, "cursor": %q}`+"\n"+`{"item": {"text": "b"}, "cursor": ".d", "shared": 5000}`+"\n", long)
			return
		}
		fmt.Fprintf(w, `{"item": {"text": "%t"}}`+"\n"+`{"end": true}`, r.PostFormValue("after") == long+".d")
	})
	var got []string
	for line, err := range client.Logs(t.Context(), "job", framework.LogQuery{}) {
		if unread, ok := errors.AsType[*framework.LogError](err); ok {
			line.Text = unread.TaskRole
		} else if err != nil {
			t.Fatal(err)
		}
		got = append(got, line.Text)
	}
	if want := "lost a b true"; strings.Join(got, " ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}
