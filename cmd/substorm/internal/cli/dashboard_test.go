package cli_test

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

func TestTheLinkOfServeSignsInForTheLinkOfARunAfterARestart(t *testing.T) {
	m, _ := teamOnCluster(t)
	jar, _ := cookiejar.New(nil)
	open := func(printed, pattern, want string) {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, regexp.MustCompile(pattern).FindString(printed), nil)
		if err != nil {
			t.Fatal(err)
		}
		reply, err := (&http.Client{Jar: jar}).Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = reply.Body.Close() }()
		if page, err := io.ReadAll(reply.Body); err != nil || !strings.Contains(string(page), want) {
			t.Errorf("%s lacks %q: %s, %v", request.URL, want, page, err)
		}
	}
	const signIn = `http://\S+/sign-in\?\w+`
	open(m.server.says("("+signIn+")"), signIn, "No work yet")
	printed := m.start("run", m.spec("job", 1, "true")).exits(0).output()
	m.server.signal(syscall.SIGTERM)
	m.server.exits(0)
	m.listen()
	open(printed, `http://\S+/runs/\S+`, "<title>job: Succeeded")
}
