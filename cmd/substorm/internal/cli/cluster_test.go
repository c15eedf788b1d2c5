package cli_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

// cluster VARIABLE [OPTION...] starts a scheduler and puts its URL in a variable. The options are:
//
//	password      it takes writes from ann with s3cret only
//	tls           it is behind a proxy whose certificate is in ca.pem
//	client-cert   that proxy admits only the holder of cert.pem and key.pem
//	deny=METHOD   a proxy answers 403 to the calls whose names contain METHOD
//	lose=METHOD   it answers 502 to them, which leaves their outcome unknown
func startCluster(ts *testscript.TestScript, _ bool, args []string) {
	variable, options := args[0], args[1:]
	config := local.Config{Open: true, WorkDir: ts.MkAbs("agents-" + variable)}
	if slices.Contains(options, "password") {
		config.Open, config.Users = false, []local.User{{Name: "ann", Password: "s3cret"}}
	}
	scheduler, err := local.Start(config)
	ts.Check(err)
	ts.Defer(func() { ts.Check(scheduler.Close()) })
	address := scheduler.URL()
	if slices.ContainsFunc(options, func(option string) bool { return option != "password" }) {
		address = startProxy(ts, address, options)
	}
	ts.Setenv(variable, address)
	ts.Setenv(variable+"_PORT", address[strings.LastIndexByte(address, ':')+1:])
}

// active URL some|none waits until a scheduler has active tasks, or requires that it has none now.
func active(ts *testscript.TestScript, _ bool, args []string) {
	client, err := realis.New(realis.Config{Cluster: args[0]})
	ts.Check(err)
	defer func() { ts.Check(client.Close()) }()
	some := func() bool {
		tasks, err := client.Tasks(context.Background(), realis.Query{Role: realis.AllRoles, Statuses: realis.ActiveStatuses()})
		ts.Check(err)
		return len(tasks) > 0
	}
	if args[1] == "some" && !await(some) || args[1] == "none" && some() {
		ts.Fatalf("want %s active", args[1])
	}
}

func startProxy(ts *testscript.TestScript, address string, options []string) string {
	target, err := url.Parse(address)
	ts.Check(err)
	quiet, forward := log.New(io.Discard, "", 0), httputil.NewSingleHostReverseProxy(target)
	forward.ErrorLog = quiet
	var handler http.Handler = forward
	for _, option := range options {
		if method, found := strings.CutPrefix(option, "deny="); found {
			handler = denying(method, http.StatusForbidden, handler)
		}
		if method, found := strings.CutPrefix(option, "lose="); found {
			handler = denying(method, http.StatusBadGateway, handler)
		}
	}
	proxy := httptest.NewUnstartedServer(handler)
	proxy.Config.ErrorLog = quiet
	ts.Defer(proxy.Close)
	if slices.Contains(options, "client-cert") {
		proxy.TLS = &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
		proxy.TLS.ClientCAs.AddCert(writeClientCertificate(ts))
	}
	if slices.Contains(options, "tls") {
		proxy.StartTLS()
		writePEM(ts, "ca.pem", "CERTIFICATE", proxy.Certificate().Raw)
	} else {
		proxy.Start()
	}
	return proxy.URL
}

func denying(method string, status int, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil || bytes.Contains(body[:min(len(body), 32)], []byte(method)) { // a Thrift message starts with its name
			w.WriteHeader(status)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		next.ServeHTTP(w, r)
	})
}

func writeClientCertificate(ts *testscript.TestScript) *x509.Certificate {
	public, private, err := ed25519.GenerateKey(nil)
	ts.Check(err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	ts.Check(err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	ts.Check(err)
	writePEM(ts, "cert.pem", "CERTIFICATE", signed)
	writePEM(ts, "key.pem", "PRIVATE KEY", key)
	certificate, err := x509.ParseCertificate(signed)
	ts.Check(err)
	return certificate
}

func writePEM(ts *testscript.TestScript, name, kind string, content []byte) {
	ts.Check(os.WriteFile(ts.MkAbs(name), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}), 0o600))
}
