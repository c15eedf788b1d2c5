package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/service"
)

// Config sets up a Dashboard. Only the Service is required.
type Config struct {
	Service *framework.Service
	// Authenticate, if set, takes the place of tokens and of the sign-in page, as it does in a server.Config.
	Authenticate func(*http.Request) (framework.User, error)
	// Logger gets a line for each sign-in and each change, with who asked. It defaults to the Service's.
	Logger *slog.Logger
}

// Dashboard is an http.Handler. Its links are relative, so it works under http.StripPrefix, and behind a proxy that strips one.
type Dashboard struct {
	config  Config
	mux     *http.ServeMux
	origins *http.CrossOriginProtection
	// Downloads take turns apart, so that slow ones hold up no page.
	pages, downloads turns
}

// turns has a *semaphore.Weighted for each user.
type turns struct{ byUser sync.Map }

// turnsEach is how many of a user's requests are worked on at once.
const turnsEach = 16

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// New returns a Dashboard.
func New(config Config) (*Dashboard, error) {
	if config.Service == nil {
		return nil, errors.New("a dashboard needs a Config.Service")
	}
	config.Logger = cmp.Or(config.Logger, service.ConfigOf(config.Service).Logger)
	d := &Dashboard{config: config, mux: http.NewServeMux(), origins: http.NewCrossOriginProtection()}
	const run = "/runs/{namespace}/{name}"
	for pattern, page := range map[string]func(*visit) error{
		"GET /{$}": showWork, "GET /queues": showQueues, "GET " + run: showRun, "POST " + run: act,
		"GET " + run + "/task": showTask, "GET " + run + "/processes": showProcesses, "GET " + run + "/lines": sendLines,
	} {
		d.mux.Handle(pattern, d.signedIn(d.pages.inTurn(page)))
	}
	d.mux.Handle("GET "+run+"/output", d.signedIn(d.downloads.inTurn(sendOutput)))
	d.mux.Handle("GET "+run+"/file", d.signedIn(d.downloads.inTurn(sendFile)))
	d.mux.HandleFunc("GET /assets/{name}", serveAsset)
	if config.Authenticate == nil {
		d.mux.Handle("GET /sign-in", d.open(showSignIn))
		d.mux.Handle("POST /sign-in", d.open(signIn))
		d.mux.Handle("POST /sign-out", d.open(signOut))
	}
	d.mux.Handle("/", d.open(func(*visit) error { return fmt.Errorf("the page was %w", framework.ErrNotFound) }))
	return d, nil
}

func (d *Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "same-origin")
	w.Header().Set("Cache-Control", "no-store")
	d.mux.ServeHTTP(w, r)
}

// Link returns the address of a run's page, given that of the dashboard.
func Link(dashboard string, object framework.Object) string {
	return fmt.Sprintf("%s/%s?run=%d", strings.TrimRight(dashboard, "/"), runPath(object.Key()), object.Meta().Run)
}

// runPath takes a key or a Ref.
func runPath(name string) string {
	namespace, rest, _ := strings.Cut(name, "/")
	return "runs/" + url.PathEscape(namespace) + "/" + url.PathEscape(rest)
}

// visit is one request. The templates use its exported fields and methods.
type visit struct {
	w       http.ResponseWriter
	r       *http.Request
	ctx     context.Context
	service *framework.Service
	log     *slog.Logger

	// Root leads from the page's address to the dashboard's, and ends with a slash.
	Root  string
	Query url.Values
	// User has no name until somebody has signed in, and HasCookie says that they can sign out.
	User      framework.User
	HasCookie bool
	// HasForm is set if people sign in here, with a token.
	HasForm bool
}

// open handles a request from anybody, unless another site's page has made it.
func (d *Dashboard) open(page func(*visit) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, 64<<10)
		v := &visit{
			w: w, r: r, ctx: r.Context(), service: d.config.Service, log: d.config.Logger.With("from", r.RemoteAddr),
			Root:  cmp.Or(strings.Repeat("../", strings.Count(r.URL.EscapedPath(), "/")-1), "./"),
			Query: r.URL.Query(), HasForm: d.config.Authenticate == nil,
		}
		err := fmt.Errorf("%w: the request comes from a page of another site", framework.ErrForbidden)
		if d.origins.Check(r) == nil {
			err = page(v)
		}
		if err != nil {
			v.fail(err)
		}
	}
}

func (t *turns) inTurn(page func(*visit) error) func(*visit) error {
	return func(v *visit) error {
		stored, _ := t.byUser.LoadOrStore(v.User.Name, semaphore.NewWeighted(turnsEach))
		own := stored.(*semaphore.Weighted)
		if err := own.Acquire(v.ctx, 1); err != nil {
			return err
		}
		defer own.Release(1)
		return page(v)
	}
}

// name is that of the run in the address, as the Service takes it.
func (v *visit) name() string {
	name := v.r.PathValue("namespace") + "/" + v.r.PathValue("name")
	if run := v.Query.Get("run"); run != "" && !strings.Contains(name, "@") {
		name += "#" + run
	}
	return name
}

// Run returns the address of the page of a key or a Ref.
func (v *visit) Run(name string) string { return v.Root + runPath(name) }

// goTo leaves the address relative, which http.Redirect would not.
func (v *visit) goTo(address string) error {
	v.w.Header().Set("Location", address)
	v.w.WriteHeader(http.StatusSeeOther)
	return nil
}

// IsRead reports whether the request asks for a page, and not for a change.
func (v *visit) IsRead() bool { return v.r.Method != http.MethodPost }
