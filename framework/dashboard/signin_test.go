package dashboard_test

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/dashboard"
)

const askedForToken = "Your token"

func (v visitor) cookie() string { return v.client.Jar.Cookies(must(url.Parse(home + "/")))[0].Value }

func TestALinkLeadsToItsPageAfterSigningIn(t *testing.T) {
	simulate(t, func(w *world) {
		link, v := dashboard.Link(home, w.submit(ada, job("train", "worker", 0))), w.stranger()
		next := "&next=" + url.QueryEscape(v.get(link).has(200, askedForToken).lacks("worker").url.Query().Get("next"))
		v.get(link, "Accept", "*/*").has(401)
		v.post("/sign-in", "token=wrong"+next).has(401, "The token is unknown", askedForToken)
		token := tokenFor(w.Context(), w.service, ada)
		if page := v.post("/sign-in", "token="+token+next).has(200, "default/train"); page.url.String() != link {
			w.Errorf("it has led to %s, not to %s", page.url, link)
		}
		for _, next := range []string{"//localhost:1/", "http://localhost:1/", "../../x", `/\localhost:1`} {
			if at := v.post("/sign-in", "token="+token+"&next="+url.QueryEscape(next)).url.String(); !strings.HasPrefix(at, home+"/") {
				w.Errorf("%s has led out, to %s", next, at)
			}
		}
		v.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		for next, want := range map[string]string{"/%2e%2E/.%2e/x": "./x", `/..\..\x`: "./..%5C..%5Cx", "/.\t./x": "./", "/runs/a/b@c?run=1": "./runs/a/b@c?run=1"} {
			if got := v.post("/sign-in", "token="+token+"&next="+url.QueryEscape(next)).header.Get("Location"); got != want {
				w.Errorf("%q leads to %q, not to %q", next, got, want)
			}
		}
		w.stranger().get(link, "Authorization", "Bearer "+token).has(200, "default/train").lacks("Sign out")
	})
}

func TestTheCookieIsNoTokenAndEndsWithOne(t *testing.T) {
	simulate(t, func(w *world) {
		token, v := tokenFor(w.Context(), w.service, ada), w.stranger()
		v.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		set := v.post("/sign-in", "token="+token, "Origin", "https://localhost").header.Get("Set-Cookie")
		if strings.Contains(set, token) || !strings.HasSuffix(set, "; HttpOnly; Secure; SameSite=Lax") {
			w.Errorf("the cookie is %s", set)
		}

		leaving, staying := w.stranger(), w.stranger()
		leaving.post("/sign-in", "token="+token)
		staying.post("/sign-in", "token="+token)
		copied := leaving.cookie()
		if _, _, err := w.service.Authenticate(w.Context(), copied); !errors.Is(err, framework.ErrUnauthenticated) {
			w.Errorf("the cookie as a token gives %v", err)
		}
		if tokens := must(w.service.Tokens(w.Context())); len(tokens) != 1 {
			w.Errorf("the tokens are %v", tokens)
		}
		w.stranger().get("/", "Cookie", "substorm="+copied).has(200, "No work yet")
		leaving.post("/sign-out", "").has(200, askedForToken)
		w.stranger().get("/", "Cookie", "substorm="+copied).has(200, askedForToken)
		staying.get("/").has(200, "No work yet")
		must(0, w.service.RevokeToken(w.Context(), token))
		staying.get("/").has(200, askedForToken)

		brief, _, err := w.service.CreateToken(w.Context(), framework.TokenOptions{User: ada, ExpiresAfter: time.Minute})
		staying.post("/sign-in", "token="+must(brief, err)).has(200, "No work yet")
		copied = staying.cookie()
		w.Pass(time.Minute)
		w.stranger().get("/", "Cookie", "substorm="+copied).has(200, askedForToken)
	})
}

func TestASignInLinkWorksOnceAndForAnHour(t *testing.T) {
	simulate(t, func(w *world) {
		link, late := must(w.replicas[0].SignInLink(w.Context(), home, ada)), must(w.replicas[0].SignInLink(w.Context(), home, ada))
		_, secret, _ := strings.Cut(link, "?")
		w.stranger().post("/sign-in", "token="+secret).has(401)
		v := w.stranger()
		v.get(link).has(200, "ada", "No work yet")
		v.get(link).has(200, "ada", "No work yet")
		w.stranger().get(link).has(401, "used already", askedForToken)
		w.Pass(time.Hour)
		w.stranger().get(late).has(401, "an hour old")
		must(0, w.service.RevokeToken(w.Context(), must(w.service.Tokens(w.Context()))[0].ID))
		v.get("/").has(200, askedForToken)
		if _, err := w.replicas[0].SignInLink(framework.WithUser(w.Context(), bob), home, ada); !errors.Is(err, framework.ErrForbidden) {
			w.Errorf("Bob's link for Ada gives %v", err)
		}
	})
}

func TestAUserHasOnlySoManyBrowsers(t *testing.T) {
	simulate(t, func(w *world) {
		first, other := w.signedIn(ada), w.signedIn(bob)
		w.Pass(time.Second)
		for range 63 {
			w.signedIn(ada)
		}
		first.get("/").has(200, "No work yet")
		w.signedIn(ada)
		first.get("/").has(200, askedForToken)
		other.get("/").has(200, "No work yet")
	})
}

func TestOtherSitesAndOtherUsersChangeAndSeeNothing(t *testing.T) {
	simulate(t, func(w *world) {
		w.On("worker").Print("private").Forever()
		w.submit(ada, job("train", "worker", 1))
		w.Pass(time.Minute)
		const run = "/runs/default/train"
		owner, other := w.signedIn(ada), w.signedIn(bob)
		for _, path := range []string{run, "/sign-out", "/sign-in"} {
			owner.post(path, "verb=stop", "Origin", "http://localhost:1").has(403, "another site")
			owner.post(path, "verb=stop", "Sec-Fetch-Site", "same-site").has(403, "another site")
		}
		owner.get(run + "?verb=stop")
		for _, verb := range []string{"stop", "suspend", "resume", "retry", "trigger", "delete"} {
			other.post(run, "verb="+verb).has(403, "You do not have access", `belongs to user "ada"`)
			w.stranger().post(run, "verb="+verb).has(200, askedForToken)
		}
		for _, page := range []string{"", "/task", "/processes", "/lines", "/output", "/file"} {
			address := run + page + "?role=worker&index=0&path=x"
			other.get(address).has(403).lacks("private")
			w.stranger().get(address, "Accept", "*/*").has(401).lacks("private")
		}
		other.get("/?q=train").has(200, "Nothing matches")
		w.Pass(time.Minute)
		if policy := owner.get(run).has(200, "train: Running").header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			w.Errorf("the policy is %q", policy)
		}
	})
}
