package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/dashboard"
	"github.com/substorm-dev/substorm/framework/remote"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfile"
)

// This file chooses the server that a command goes through, if any, and makes a state of it. Such a state drives
// nothing and knows no cluster, so the helpers that would connect it to one leave it as it is.

const (
	tokenVariable = "SUBSTORM_TOKEN"
	// noServer is the --server that means the state directory.
	noServer = "none"
	// serverPatience is how long one call waits for a server that has gone away. A view then calls again.
	serverPatience = time.Minute
)

// serverFlags say which server to use, and how far to trust the way there.
type serverFlags struct {
	url, ca   string
	cleartext bool
}

func (s *serverFlags) define(f *pflag.FlagSet) {
	f.StringVar(&s.url, "server", "", "the `URL` of a 'substorm serve --listen' to work through, or none (default that of 'substorm login')")
	f.StringVar(&s.ca, "server-ca", "", "a PEM `file` with the authorities to trust for that server, in place of the system's")
	f.BoolVar(&s.cleartext, "server-cleartext", false, "let the token go by plain http to a server that is not on loopback")
}

// key is the URL as logins are kept under it.
func (s *serverFlags) key() string { return strings.TrimRight(strings.TrimSpace(s.url), "/") }

// takeFlags fills in the flags from their variables, and chooses the server.
func (a *app) takeFlags(cmd *cobra.Command) (err error) {
	if err := applyVariables(cmd.Flags()); err != nil {
		return err
	}
	flags, name := &a.shared.server, topCommand(cmd).Name()
	switch {
	case cmd.Flags().Changed("server") && flags.key() == "":
		return errors.New("--server is empty; to work without one, write --server " + noServer)
	case slices.Contains(neverThroughServer, name), slices.Contains([]string{"login", "logout", "help", "completion", cobra.ShellCompRequestCmd}, name):
		return nil
	case flags.url == noServer, flags.url == "" && a.shared.choosesLocal():
		return refuseServerFlags(cmd)
	}
	// A login that cannot be read must not send work elsewhere than the user expects.
	saved, err := readLogins()
	token := strings.TrimSpace(os.Getenv(tokenVariable))
	if err != nil && (flags.url == "" || token == "") {
		return err
	}
	unnamed := flags.url == ""
	if flags.url = cmp.Or(flags.url, saved.Current); flags.url == "" {
		return refuseServerFlags(cmd)
	}
	if err := refuseThroughServer(cmd); err != nil {
		return err
	}
	a.shared.cluster = "" // the server has its own
	credentials := saved.Servers[flags.key()]
	credentials.Token = cmp.Or(token, credentials.Token)
	if a.server, err = a.newLink(credentials); err == nil {
		a.server.unnamed = unnamed
	}
	return err
}

// choosesLocal reports whether the flags or their variables ask for the state directory, and so set a login aside.
func (s *sharedFlags) choosesLocal() bool {
	return s.stateDir != "" || s.store != "" || s.cluster != ""
}

// link is the way to a server.
type link struct {
	*remote.Client
	url         string
	credentials login
	// unnamed is set if the command has named no server, and so has that of the last login.
	unnamed bool
	// info asks the server once, and only for the commands that need it.
	info      func() (remote.Info, error)
	transport *http.Transport
	// failure is that of the last request, or nil if that was answered.
	failure atomic.Pointer[error]
}

// newLink adds what the flags say to some credentials. It makes no request.
func (a *app) newLink(credentials login) (_ *link, err error) {
	flags := &a.shared.server
	credentials.Cleartext = credentials.Cleartext || flags.cleartext
	if flags.ca != "" {
		data, err := os.ReadFile(flags.ca)
		if err == nil {
			credentials.CA, err = textfile.Decode(data)
		}
		if err != nil {
			return nil, usagef("--server-ca: %w", err)
		}
	}
	l := &link{url: flags.key(), credentials: credentials, transport: http.DefaultTransport.(*http.Transport).Clone()}
	l.transport.MaxIdleConnsPerHost = 16
	l.transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 30 * time.Second}
	if credentials.CA != "" || flags.ca != "" {
		l.transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !l.transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(credentials.CA)) {
			return nil, usagef("--server-ca: the file has no certificate in PEM")
		}
	}
	l.Client, err = remote.New(remote.Config{
		URL: l.url, Token: credentials.Token, AllowCleartext: credentials.Cleartext, HTTPClient: &http.Client{Transport: l},
		Patience: serverPatience, KeptRuns: a.runs.kept.int,
	})
	if errors.Is(err, remote.ErrCleartext) {
		return nil, usagef("%w, or --server-cleartext on a network that you trust", err)
	} else if err != nil {
		return nil, usageError{err}
	}
	l.info = sync.OnceValues(func() (remote.Info, error) { return l.Info(context.Background()) })
	return l, nil
}

// RoundTrip notes whether the server answers, since the Client waits for it in silence.
func (l *link) RoundTrip(r *http.Request) (*http.Response, error) {
	reply, err := l.transport.RoundTrip(r)
	switch {
	case r.Context().Err() != nil && !errors.Is(context.Cause(r.Context()), framework.ErrServerUnavailable): // the command has left, and not given up
	case err != nil:
		l.failure.Store(&err)
	case reply.StatusCode == http.StatusBadGateway:
		l.failure.Store(new(errors.New("HTTP 502 Bad Gateway")))
	default:
		l.failure.Store(nil)
	}
	return reply, err
}

// Adopt has nothing to do, since the server drives all the work.
func (l *link) Adopt(context.Context, string) error { return nil }

// hint ends the text of an error with what the user can do about it.
func (l *link) hint(err error) string {
	switch failure := *cmp.Or(l.failure.Load(), new(error)); {
	case errors.Is(err, framework.ErrUnauthenticated) && os.Getenv(tokenVariable) != "":
		return fmt.Sprintf("; %s needs another token than that in %s", l.url, tokenVariable)
	case errors.Is(err, framework.ErrUnauthenticated):
		return fmt.Sprintf("; give a token to 'substorm login %s', or set %s", l.url, tokenVariable)
	case errors.Is(err, framework.ErrServerUnavailable) && isA[x509.UnknownAuthorityError](failure):
		return "; for a private authority, give --server-ca"
	case errors.Is(err, framework.ErrServerUnavailable) && l.unnamed:
		return "; that is the server of 'substorm login', and --server " + noServer + " does without it"
	}
	return ""
}

// showLink gives the address of a run's page, if the command goes through a server.
func (a *app) showLink(st *state, o spec.Object) {
	if st.server != nil {
		a.notef("%s is at %s", a.nameIn(*o.Meta()), dashboard.Link(st.server.url, o))
	}
}

// state has for its directory one in the user's cache, which is only for a run's notes.
func (l *link) state() *state {
	cache, _ := os.UserCacheDir() // with none, a note fails with a warning
	dir := filepath.Join(cmp.Or(cache, os.DevNull), "substorm", fmt.Sprintf("%.8x", sha256.Sum256([]byte(l.url))))
	return &state{dir: stateDir(dir), server: l, service: l, driver: l}
}
