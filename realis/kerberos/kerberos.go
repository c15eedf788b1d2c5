package kerberos

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/realis"
)

// ErrNoTicket means that the ticket cache has no ticket, or only an expired one. Running kinit mends it.
var ErrNoTicket = errors.New("there is no valid Kerberos ticket")

// Config says whose tickets to use. The zero value uses those that kinit has got for this user.
type Config struct {
	// Keytab is a file of keys with which to log in, in place of a ticket cache.
	Keytab string
	// Principal is who to be, such as "batch" or "batch@EXAMPLE.COM". A keytab needs it
	// only if it has several. With a ticket cache, the tickets of anybody else are refused.
	Principal string
	// Cache is the ticket cache, of the type FILE or DIR. The default is KRB5CCNAME,
	// then default_ccache_name in krb5.conf, then /tmp/krb5cc_UID.
	Cache string
	// ConfigFile is krb5.conf, or several files separated as in PATH. The default is KRB5_CONFIG, then /etc/krb5.conf.
	ConfigFile string
}

const (
	// refreshAfter is far below a ticket's life, since a scheduler that has been given a new key refuses the old tickets.
	refreshAfter = 10 * time.Minute
	// retryAfter spares the KDC a failing login for every request.
	retryAfter = 5 * time.Second
)

// Authenticator gets tickets when they are needed, and keeps them fresh. It is safe for concurrent use, and needs no closing.
type Authenticator struct {
	profile profile
	source  source
	now     func() time.Time

	mu sync.Mutex
	// session is that in which the tickets in hosts were asked for.
	session *session
	hosts   map[string]*holding
}

// A holding is what an Authenticator has for one scheduler. Its fields are guarded by the Authenticator's mutex.
type holding struct {
	ticket *ticket
	// err is why the last request for a ticket failed, and next is when to make another.
	err  error
	next time.Time
	// asking is set while the KDC is being asked, and is closed when that is over.
	asking chan struct{}
}

// New reads krb5.conf and the keytab, and makes no connection. Its errors match [realis.ErrInvalid].
// A missing or expired ticket is no error yet, since kinit may be run later.
func New(config Config) (*Authenticator, error) {
	a := &Authenticator{now: time.Now, hosts: map[string]*holding{}}
	var err error
	a.profile, err = loadProfile(config.ConfigFile)
	if err == nil {
		a.source, err = newSource(config, a.profile)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", realis.ErrInvalid, err)
	}
	return a, nil
}

// Format prints no key or ticket, whatever the verb.
func (*Authenticator) Format(f fmt.State, _ rune) { fmt.Fprint(f, "kerberos.Authenticator") }

// Authorize adds a token to a request for a scheduler. It adds none for an observer, even at a scheduler's address.
func (a *Authenticator) Authorize(r *http.Request) error {
	if strings.HasPrefix(realis.MethodOf(r.Context()), "observer/") {
		return nil
	}
	t, err := a.ticketFor(r.Context(), r.URL.Hostname())
	if err != nil {
		return err
	}
	token, err := t.newToken()
	if err != nil {
		return fmt.Errorf("making a Kerberos token: %w", err)
	}
	r.Header.Set("Authorization", "Negotiate "+base64.StdEncoding.EncodeToString(token))
	return nil
}

// ticketFor waits for the KDC only if there is no valid ticket to use meanwhile.
func (a *Authenticator) ticketFor(ctx context.Context, host string) (*ticket, error) {
	// The file is read for each request, so that kinit, kdestroy and a new keytab take effect at once.
	content, err := a.source.read()
	if err != nil {
		return nil, err
	}
	h, t, asking := a.refresh(content, host)
	if t != nil {
		return t, nil
	}
	if asking != nil {
		select {
		case <-asking:
		case <-ctx.Done():
			return nil, fmt.Errorf("waiting for Kerberos's KDC: %w", ctx.Err())
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if h.err != nil {
		return nil, h.err
	}
	return h.ticket, nil
}

// refresh begins to ask for a host's ticket if that is due. It returns the present ticket if that is valid.
func (a *Authenticator) refresh(content []byte, host string) (h *holding, valid *ticket, asking <-chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.session == nil || !bytes.Equal(content, a.session.content) {
		a.session, a.hosts = &session{source: a.source, content: content}, map[string]*holding{}
	}
	if h = a.hosts[host]; h == nil {
		h = new(holding)
		a.hosts[host] = h
	}
	now := a.now()
	if h.ticket != nil && now.Before(h.ticket.end) {
		valid = h.ticket
	}
	isDue := !now.Before(h.next) || valid == nil && h.err == nil
	if isDue && h.asking == nil {
		h.asking = make(chan struct{})
		go a.ask(h, a.session, host, now)
	}
	return h, valid, h.asking
}

// ask has a goroutine of its own, because gokrb5 takes no context. It gives each KDC 5 s to answer.
func (a *Authenticator) ask(h *holding, in *session, host string, now time.Time) {
	t, err := getTicket(in, a.profile, host, now)
	a.mu.Lock()
	defer a.mu.Unlock()
	wait := retryAfter
	if err == nil {
		h.ticket, wait = t, min(max(t.end.Sub(now)/2, retryAfter), refreshAfter)
	}
	h.err, h.next = err, a.now().Add(wait)
	close(h.asking)
	h.asking = nil
}
