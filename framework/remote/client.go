// Package remote is the client of package server. A [Client] has the methods of a framework.Service that need no driver,
// with the same results and the same errors.
//
// It puts up with a broken connection and with a restart of the server. A write that it repeats happens once,
// and a stream goes on from where it was, in the same run.
//
// Make one with [New], from the server's URL and a token. [Client.Run] then submits an object with its files,
// and waits for its end.
//
// A call gives up on a server that has gone away after Config.Patience, with framework.ErrServerUnavailable. A
// write may have been made all the same. An error of the server's own OnSubmit keeps only its code and its
// text.
package remote

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/wire"
)

// Config sets up a Client. Only the URL is required.
type Config struct {
	// URL is where the server is mounted, such as https://substorm.example.com.
	URL string
	// Token is sent with every request. Leave it out if the HTTPClient signs requests in another way.
	Token string
	// HTTPClient defaults to http.DefaultClient. It should have no Timeout, which would cut streams short. Redirects are never followed.
	HTTPClient *http.Client
	// AllowCleartext lets the Token go by http to a host that is not loopback.
	AllowCleartext bool
	// Patience is how long a call keeps trying a server that has gone away. The default is 2 minutes.
	// One that says nothing for as long, and for at least 45 s, has gone away too.
	// A server to which the Client has never connected is tried only once.
	Patience time.Duration
	// StopTimeout is how long a cancelled Run waits for its tasks to end. The default is 3 minutes.
	StopTimeout time.Duration
	// KeptRuns is that of framework.Config, for the objects that this Client submits or retries. SubmitManifest does not use it.
	KeptRuns int
}

// ErrCleartext means that a token would cross a network unencrypted. Config.AllowCleartext permits that.
var ErrCleartext = errors.New("the token would be sent unencrypted")

// Client is a framework.API that works through a server. It is safe for concurrent use, and needs no closing.
type Client struct {
	url  string
	http http.Client
	// token is a function, so that printing the Client does not show it.
	token                 func() string
	patience, stopTimeout time.Duration
	keptRuns              int
	// reached is set once a connection has been made.
	reached atomic.Bool
}

var _ framework.API = (*Client)(nil)

type (
	// Error is an error that the server has sent: its Code, its Message, and for a spec its Faults.
	// With errors.Is and errors.As, it passes for the error that the Service returned there.
	Error = wire.Error
	// Fault has the Field and the Message of one thing that is wrong with a spec, and the Line if the server has read it from a manifest.
	Fault = wire.Fault
	// Info has the User whom the server takes the caller for, the server's Version and Cluster, whether
	// tasks run as its OwnAccount, its defaults for Aurora, and the Site by which it reads manifests.
	Info = wire.Info
	// Site has the fields of manifest.Options that depend on the cluster: Namespace, Queue, IgnoreImages, VolumeRoot, Volumes and SecretRoot.
	Site = wire.Site
)

// New returns a Client. It makes no request.
func New(config Config) (*Client, error) {
	// The errors do not repeat the URL, which may be a token in the wrong place.
	base, err := url.Parse(config.URL)
	switch {
	case err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Hostname() == "":
		return nil, errors.New("the server's URL must begin with https:// or http://, and have a host")
	case base.User != nil || strings.ContainsAny(config.URL, "?#"):
		return nil, errors.New("the server's URL must have no user, password, query or fragment")
	case strings.ContainsFunc(config.Token, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }):
		return nil, errors.New("the token has a space, or another character that no token has")
	case config.Token != "" && base.Scheme == "http" && !config.AllowCleartext && !isLoopback(base.Hostname()):
		return nil, fmt.Errorf("%w to %s, which is not loopback; use https", ErrCleartext, base.Host)
	case config.Patience < 0 || config.StopTimeout < 0 || config.KeptRuns < 0:
		return nil, errors.New("the Patience, the StopTimeout and KeptRuns must not be negative")
	}
	c := &Client{
		url: strings.TrimRight(base.String(), "/"), http: *cmp.Or(config.HTTPClient, http.DefaultClient), token: func() string { return config.Token },
		patience: cmp.Or(config.Patience, 2*time.Minute), stopTimeout: cmp.Or(config.StopTimeout, 3*time.Minute), keptRuns: config.KeptRuns,
	}
	c.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return c, nil
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}
