package kerberos_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/credentials"
	"go.uber.org/goleak"

	"github.com/substorm-dev/substorm/internal/testkit/kdctest"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/realis/kerberos"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string, targets ...error) {
	t.Helper()
	isMissing := func(target error) bool { return !errors.Is(err, target) }
	if err == nil || !strings.Contains(err.Error(), text) || slices.ContainsFunc(targets, isMissing) || errors.Is(err, realis.ErrOutcomeUnknown) {
		t.Fatalf("got %v, want %q and %v", err, text, targets)
	}
}

// scheduler is an embedded one behind a gate, which notes who has called.
type scheduler struct {
	t   *testing.T
	url string

	mu      sync.Mutex
	callers []string
}

func newScheduler(t *testing.T, keytab string) *scheduler {
	behind, err := url.Parse(localtest.Start(t, local.Config{Simulate: true, Open: true}).URL())
	check(t, err)
	s, proxy := &scheduler{t: t}, httputil.NewSingleHostReverseProxy(behind)
	proxy.Transport = &http.Transport{DisableKeepAlives: true}
	server := httptest.NewServer(&kdctest.Gate{Keytab: keytab, Next: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.callers = append(s.callers, r.Header.Get("X-Principal"))
		s.mu.Unlock()
		proxy.ServeHTTP(w, r)
	})})
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

// wantCallers checks the requests since it was last called. One without a token is from "".
func (s *scheduler) wantCallers(want ...string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.callers, want) {
		s.t.Fatalf("the callers were %q, want %q", s.callers, want)
	}
	s.callers = nil
}

func connect(t *testing.T, client realis.Config, config kerberos.Config) (*realis.Client, *kerberos.Authenticator) {
	authenticator, err := kerberos.New(config)
	check(t, err)
	client.Authorize = authenticator.Authorize
	c, err := realis.New(client)
	check(t, err)
	t.Cleanup(func() { check(t, c.Close()) })
	return c, authenticator
}

// write makes a call that is never sent twice.
func write(t *testing.T, client *realis.Client) error {
	_, err := client.KillJob(t.Context(), realis.JobKey{Role: "www-data", Environment: "test", Name: "none"}, "")
	return err
}

func TestATicketCacheIsFollowedThroughKinitAndExpiry(t *testing.T) {
	kdc := kdctest.Start(t)
	s, users := newScheduler(t, kdc.Add("HTTP/127.0.0.1")), kdc.Add("alice", "bob")
	cache := "DIR:" + t.TempDir()
	client, authenticator := connect(t, realis.Config{Cluster: s.url}, kerberos.Config{ConfigFile: kdc.ConfigFile, Cache: cache})
	wantError(t, write(t, client), "run kinit", kerberos.ErrNoTicket)

	kdc.Kinit("alice", users, cache, time.Hour)
	check(t, errors.Join(write(t, client), write(t, client)))
	s.wantCallers("alice", "alice")
	if printed := fmt.Sprintf("%#v", authenticator); printed != "kerberos.Authenticator" {
		t.Errorf("it prints as %s", printed)
	}

	authenticator.Advance(2 * time.Hour)
	err := write(t, client)
	wantError(t, err, "alice@SUBSTORM.TEST that expired at", kerberos.ErrNoTicket, realis.ErrAuth, realis.ErrUnavailable)
	wantError(t, err, "run kinit")

	kdc.Kinit("bob", users, cache, 10*time.Hour)
	check(t, write(t, client))
	s.wantCallers("bob")

	onlyAlice, _ := connect(t, realis.Config{Cluster: s.url}, kerberos.Config{ConfigFile: kdc.ConfigFile, Cache: cache, Principal: "alice"})
	wantError(t, write(t, onlyAlice), "is that of bob@SUBSTORM.TEST, not of alice@SUBSTORM.TEST", kerberos.ErrNoTicket)

	check(t, os.RemoveAll(strings.TrimPrefix(cache, "DIR:")))
	wantError(t, write(t, client), "run kinit", kerberos.ErrNoTicket)
	s.wantCallers()
}

// halveLife makes a cache say that its ticket ends early. The KDC's clock cannot be advanced, and so a renewal still gains time.
func halveLife(t *testing.T, cache string) []byte {
	parsed, err := credentials.LoadCCache(cache)
	check(t, err)
	content, err := os.ReadFile(cache)
	check(t, err)
	entry := parsed.GetEntries()[0]
	stamp := func(at time.Time) []byte { return binary.BigEndian.AppendUint32(nil, uint32(at.Unix())) }
	content = bytes.ReplaceAll(content, stamp(entry.EndTime), stamp(entry.StartTime.Add(entry.EndTime.Sub(entry.StartTime)/2)))
	check(t, os.WriteFile(cache, content, 0o600))
	return content
}

func TestARenewableTicketOutlastsItsCache(t *testing.T) {
	kdc := kdctest.Start(t)
	s, cache := newScheduler(t, kdc.Add("HTTP/127.0.0.1")), filepath.Join(t.TempDir(), "tickets")
	kdc.Kinit("alice", kdc.Add("alice"), cache, 10*time.Hour, "-r", "7d")
	before := halveLife(t, cache)
	client, authenticator := connect(t, realis.Config{Cluster: s.url}, kerberos.Config{ConfigFile: kdc.ConfigFile, Cache: cache})
	check(t, write(t, client))
	if n := kdc.Logins(); n != 1 {
		t.Errorf("a fresh ticket was renewed: the KDC has issued %d", n)
	}
	for range 3 {
		authenticator.Advance(3 * time.Hour)
		check(t, write(t, client))
		authenticator.Settle()
	}
	if after, _ := os.ReadFile(cache); !bytes.Equal(after, before) {
		t.Error("the cache has been written")
	}
	authenticator.Advance(3 * time.Hour)
	wantError(t, write(t, client), "run kinit", kerberos.ErrNoTicket)
}

func TestAKeytabLogsInAgainAndOutlastsItsKDC(t *testing.T) {
	kdc := kdctest.Start(t)
	serviceKeys, keytab := kdc.Add("HTTP/127.0.0.1"), kdc.Add("batch/host")
	s := newScheduler(t, serviceKeys)
	client, authenticator := connect(t, realis.Config{Cluster: s.url}, kerberos.Config{ConfigFile: kdc.ConfigFile, Keytab: keytab})
	var calls sync.WaitGroup
	for range 8 {
		calls.Go(func() {
			if err := write(t, client); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	s.wantCallers(slices.Repeat([]string{"batch/host"}, 8)...)
	if n := kdc.Logins(); n != 1 {
		t.Errorf("eight calls at once made %d logins", n)
	}

	// The scheduler gets a new key, and keeps none of the old.
	check(t, os.Remove(serviceKeys))
	kdc.Rekey("HTTP/127.0.0.1", serviceKeys)
	wantError(t, write(t, client), "the Kerberos credentials were not accepted", realis.ErrAuth)
	authenticator.Advance(11 * time.Minute)
	_ = write(t, client) // it may still have the old ticket
	authenticator.Settle()
	check(t, write(t, client))

	// So does the client, of another kind, beside the old.
	kdc.Rekey("batch/host", keytab, "-e", "aes256-sha2:normal")
	check(t, write(t, client))

	kdc.Stop()
	authenticator.Advance(time.Hour)
	check(t, write(t, client))
	authenticator.Settle()
	check(t, write(t, client))
	authenticator.Advance(10 * time.Hour)
	wantError(t, write(t, client), "logging in to Kerberos as batch/host@SUBSTORM.TEST", realis.ErrAuth, realis.ErrUnavailable)

	kdc.Resume()
	authenticator.Advance(6 * time.Second)
	check(t, write(t, client))
}

func TestEachSchedulerGetsATokenOfItsOwn(t *testing.T) {
	kdc := kdctest.Start(t)
	config := kerberos.Config{ConfigFile: kdc.ConfigFile, Keytab: kdc.Add("alice")}
	leader := newScheduler(t, kdc.Add("HTTP/localhost"))
	client, _ := connect(t, realis.Config{Cluster: leader.url}, config)
	wantError(t, write(t, client), "knows no Kerberos service HTTP/127.0.0.1@SUBSTORM.TEST", realis.ErrAuth, realis.ErrUnavailable)

	byName := strings.Replace(leader.url, "127.0.0.1", "localhost", 1)
	standby := httptest.NewServer(&kdctest.Gate{Keytab: kdc.Add("HTTP/127.0.0.1"), Next: http.RedirectHandler(byName+"/api", http.StatusTemporaryRedirect)})
	defer standby.Close()
	client, _ = connect(t, realis.Config{Cluster: standby.URL}, config)
	check(t, write(t, client))
	leader.wantCallers("", "alice") // it must first answer as Aurora without a token
}

func BenchmarkAuthorize(b *testing.B) {
	kdc := kdctest.Start(b)
	cache := filepath.Join(b.TempDir(), "cache")
	kdc.Kinit("alice", kdc.Add("alice", "HTTP/127.0.0.1"), cache, time.Hour)
	authenticator, err := kerberos.New(kerberos.Config{ConfigFile: kdc.ConfigFile, Cache: cache})
	check(b, err)
	r := httptest.NewRequest(http.MethodPost, "http://127.0.0.1:8081/api", nil)
	for b.Loop() {
		check(b, authenticator.Authorize(r))
	}
}
