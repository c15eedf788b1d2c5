package realis_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/substorm-dev/substorm/realis"
)

func withPassword(config realis.Config) realis.Config {
	config.Username, config.Password = "alice", realis.NewSecret("secret")
	return config
}

const aliceHeader = "Basic YWxpY2U6c2VjcmV0"

func describeCalls(s *stub) []string {
	return each(s.received(), func(c rpc) string { return strings.TrimSpace(c.method + " " + c.header.Get("Authorization")) })
}

func TestTheLeaderIsRemembered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, leader := newNetwork(t), &stub{}
		var redirects atomic.Int32
		n.serve("standby:8081", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			redirects.Add(1)
			redirectTo("http://leader:8081/api")(w, r)
		}))
		n.serve("leader:8081", leader)
		c := n.client(realis.Config{Cluster: "dead,standby", UserAgent: "mine"})
		start := time.Now()
		for range 3 {
			check(t, c.CreateJob(t.Context(), testJob()))
		}
		c.Reconnect()
		check(t, c.CreateJob(t.Context(), testJob()))
		calls := leader.received()
		if len(calls) != 4 || redirects.Load() != 2 || time.Since(start) != 0 || calls[0].header.Get("User-Agent") != "mine" {
			t.Errorf("%d calls and %d redirects in %v, with %v", len(calls), redirects.Load(), time.Since(start), calls[0].header)
		}
	})
}

func TestAnUnlistedLeaderProvesItselfBeforeItGetsCredentials(t *testing.T) {
	for cluster, want := range map[string][]string{
		"standby":        {"getTierConfigs", "createJob " + aliceHeader, "createJob " + aliceHeader},
		"standby,leader": {"createJob " + aliceHeader, "createJob " + aliceHeader},
	} {
		synctest.Test(t, func(t *testing.T) {
			n, leader := newNetwork(t), &stub{}
			n.serve("standby:8081", redirectTo("http://leader:8081/api"))
			n.serve("leader:8081", leader)
			c := n.client(withPassword(realis.Config{Cluster: cluster}))
			check(t, errors.Join(c.CreateJob(t.Context(), testJob()), c.CreateJob(t.Context(), testJob())))
			if diff := cmp.Diff(want, describeCalls(leader)); diff != "" {
				t.Errorf("%s: %s", cluster, diff)
			}
		})
	}
}

func TestAStrangerGetsNeitherCredentialsNorTheJob(t *testing.T) {
	token := realis.Config{Authorize: func(r *http.Request) error {
		r.Header.Set("Authorization", "Bearer token")
		return nil
	}}
	for name, tc := range map[string]struct {
		config   realis.Config
		location string
		stranger http.Handler
	}{
		"a web page":             {withPassword(realis.Config{}), "http://other:8081/api", page(http.StatusOK, "<html>")},
		"another port":           {withPassword(realis.Config{}), "http://a:9090/api", page(http.StatusOK, "<html>")},
		"one that asks for them": {token, "http://other:8081/api", page(http.StatusUnauthorized, "")},
		"one that redirects on":  {token, "http://other:8081/api", redirectTo("http://a:9090/api")},
		"a sign-in page":         {token, "http://other:8081/login?next=/api", &stub{}},
		"an unlisted scheduler":  {withPassword(realis.Config{TrustListedOnly: true}), "http://other:8081/api", &stub{}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := newNetwork(t)
				n.serve("a:8081", redirectTo(tc.location))
				for _, address := range []string{"other:8081", "a:9090"} {
					n.serve(address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
						if call := readRPC(r); call.header.Get("Authorization") != "" || call.method != "getTierConfigs" {
							t.Errorf("%s got %s with %v", address, call.method, call.header)
						}
						tc.stranger.ServeHTTP(w, r)
					}))
				}
				wantKind(t, n.client(tc.config).CreateJob(t.Context(), testJob()), realis.ErrUnavailable)
			})
		})
	}
}

func TestAStandbyThatNeverReadsTheRequestLeavesNoDoubt(t *testing.T) {
	for _, size := range []int{10, 4 << 20} {
		synctest.Test(t, func(t *testing.T) {
			n, leader, job := newNetwork(t), &stub{}, testJob()
			n.serve("a:8081", http.RedirectHandler("http://leader:8081/api", http.StatusTemporaryRedirect))
			n.serve("leader:8081", leader)
			job.Task.Executor.Data = strings.Repeat("x", size)
			c := n.client(realis.Config{})
			for range 5 {
				check(t, c.CreateJob(t.Context(), job))
				c.Reconnect()
			}
			if got := len(leader.received()); got != 5 {
				t.Errorf("the leader got %d jobs", got)
			}
		})
	}
}

func TestEndlessRedirectsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := clientOf(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			redirectTo("/more"+r.URL.Path)(w, r)
		}), realis.Config{RetryFor: -1})
		wantKind(t, c.CreateJob(t.Context(), testJob()), realis.ErrUnavailable, realis.ErrNoLeader)
	})
}

func TestTheAuthorizeHookRunsForEachRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, tickets, expired := &stub{}, []string{"1", "2"}, errors.New("the ticket has expired")
		c := clientOf(t, s, realis.Config{Authorize: func(r *http.Request) error {
			if len(tickets) == 0 {
				return expired
			}
			r.Header.Set("Authorization", "Negotiate "+r.URL.Host+"/"+tickets[0])
			tickets = tickets[1:]
			return nil
		}})
		check(t, errors.Join(c.Snapshot(t.Context()), c.Backup(t.Context())))
		wantKind(t, c.CreateJob(t.Context(), testJob()), realis.ErrUnavailable, realis.ErrAuth, expired)
		if diff := cmp.Diff([]string{"snapshot Negotiate a:8081/1", "performBackup Negotiate a:8081/2"}, describeCalls(s)); diff != "" {
			t.Error(diff)
		}
	})
}

// An identity is a self-signed certificate for loopback, with its files.
type identity struct {
	certificate       tls.Certificate
	certFile, keyFile string
}

func newIdentity(t *testing.T, dir string) identity {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})
	return identity{must(tls.X509KeyPair(certPEM, keyPEM)), writeFile(t, dir, "cert.any", certPEM), writeFile(t, dir, "key.pem", keyPEM)}
}

func serveTLS(t *testing.T, handler http.Handler, server identity, clients ...identity) string {
	s := httptest.NewUnstartedServer(handler)
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.TLS = &tls.Config{Certificates: []tls.Certificate{server.certificate}, ClientCAs: x509.NewCertPool()}
	for _, c := range clients {
		s.TLS.ClientAuth = tls.RequireAndVerifyClientCert
		s.TLS.ClientCAs.AddCert(c.certificate.Leaf)
	}
	s.StartTLS()
	t.Cleanup(s.Close)
	return s.URL
}

func TestTLS(t *testing.T) {
	serverDir := t.TempDir()
	server, user, scheduler := newIdentity(t, serverDir), newIdentity(t, t.TempDir()), &stub{}
	open, mutual := serveTLS(t, scheduler, server), serveTLS(t, scheduler, server, user)
	plain := httptest.NewServer(scheduler)
	defer plain.Close()
	pool := x509.NewCertPool()
	pool.AddCert(server.certificate.Leaf)
	saved := func(file string) string {
		data := []byte("\ufeff" + strings.ReplaceAll(string(must(os.ReadFile(file))), "\n", "\r\n"))
		return writeFile(t, t.TempDir(), "saved.pem", data)
	}

	for name, tc := range map[string]struct {
		url     string
		tls     realis.TLS
		failure string
	}{
		"a CA file":            {open, realis.TLS{CA: server.certFile}, ""},
		"a CA directory":       {open, realis.TLS{CA: serverDir}, ""},
		"a pool of one's own":  {open, realis.TLS{Base: &tls.Config{RootCAs: pool}}, ""},
		"no verification":      {open, realis.TLS{InsecureSkipVerify: true}, ""},
		"a client certificate": {mutual, realis.TLS{CA: serverDir, CertFile: user.certFile, KeyFile: user.keyFile}, ""},
		"files from Windows":   {mutual, realis.TLS{CA: saved(server.certFile), CertFile: saved(user.certFile), KeyFile: saved(user.keyFile)}, ""},
		"another CA":           {open, realis.TLS{CA: user.certFile}, "unknown authority"},
		"a server without TLS": {strings.Replace(plain.URL, "http", "https", 1), realis.TLS{}, "TLS handshake"},
		"a redirect to http":   {serveTLS(t, redirectTo(plain.URL+"/api"), server), realis.TLS{CA: serverDir}, "from https down to http"},
	} {
		t.Run(name, func(t *testing.T) {
			before := len(scheduler.received())
			err := newClient(t, withPassword(realis.Config{Cluster: tc.url, TLS: tc.tls, ConnectTimeout: time.Minute})).CreateJob(t.Context(), testJob())
			calls := describeCalls(scheduler)[before:]
			if tc.failure == "" {
				if check(t, err); len(calls) != 1 || calls[0] != "createJob "+aliceHeader {
					t.Errorf("the scheduler got %q", calls)
				}
				return
			}
			wantKind(t, err, realis.ErrUnavailable)
			if failure, _ := errors.AsType[*realis.CallError](err); failure.Attempts != 1 || len(calls) != 0 || !strings.Contains(err.Error(), tc.failure) {
				t.Errorf("got %v, and the scheduler got %q", err, calls)
			}
		})
	}
	t.Run("no client certificate", func(t *testing.T) {
		_, err := newClient(t, realis.Config{Cluster: mutual, TLS: realis.TLS{CA: serverDir}}).Tiers(t.Context())
		if wantKind(t, err, realis.ErrUnavailable); !strings.Contains(err.Error(), "certificate required") {
			t.Error(err)
		}
	})
}
