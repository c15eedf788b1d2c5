package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os/user"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/server"
)

// drainTime is how long the requests that are under way have to finish, once their server is to end.
const drainTime = 20 * time.Second

// listenFlags say how a serve offers the API.
type listenFlags struct {
	address, cert, key string
	behindProxy        bool
}

func (l *listenFlags) define(f *pflag.FlagSet) {
	f.StringVar(&l.address, "listen", "", "the `host:port` of the HTTP API, for those who have a token (default none)")
	f.StringVar(&l.cert, "listen-cert", "", "a PEM `file` with the API's certificate and its chain; it is read again when it is renewed")
	f.StringVar(&l.key, "listen-key", "", "a PEM `file` with that certificate's key")
	f.BoolVar(&l.behindProxy, "behind-proxy", false, "serve plain HTTP beyond loopback, since a proxy in front ends TLS")
}

// apiListener is the address of the API, which outlasts the daemon's controllers.
type apiListener struct {
	socket net.Listener
	http   *http.Server
	site   server.Site
	// local is set if only this machine can reach it.
	local bool
}

// bindAPI returns nil if there is to be no API. Connections wait until the daemon has something to answer them with.
func (a *app) bindAPI(cmd *cobra.Command, l listenFlags) (*apiListener, error) {
	if l.address == "" {
		if name := firstTyped(cmd, "listen-cert", "listen-key", "behind-proxy", "volume-root", "volume", "secret-root"); name != "" {
			return nil, usagef("--%s has no effect without --listen", name)
		}
		return nil, nil
	}
	address, err := net.ResolveTCPAddr("tcp", l.address)
	switch {
	case err != nil:
		return nil, usagef("--listen: %w", err)
	case (l.cert == "") != (l.key == ""):
		return nil, usagef("--listen-cert and --listen-key go together")
	case l.cert != "" && cmd.Flags().Changed("behind-proxy"):
		return nil, usagef("--behind-proxy has no effect with --listen-cert, since this process then ends TLS itself")
	case l.cert == "" && !l.behindProxy && !address.IP.IsLoopback():
		return nil, usagef("--listen %s is not loopback, so tokens would cross the network in clear; "+
			"give --listen-cert and --listen-key for TLS, or --behind-proxy if a proxy ends it", l.address)
	}
	var options manifest.Options
	if err := a.defaults.storage.apply(&options); err != nil {
		return nil, err
	}
	log := a.logger("info")
	api := &apiListener{
		local: address.IP.IsLoopback() && !l.behindProxy,
		site:  server.Site{IgnoreImages: a.agents.ignoreImages, VolumeRoot: options.VolumeRoot, Volumes: options.Volumes, SecretRoot: options.SecretRoot},
		// A WriteTimeout would cut streams short, so the handler bounds each write instead.
		http: &http.Server{
			ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 256 << 10,
			ReadTimeout: 10 * time.Minute, // the largest upload, at 1 Mbit/s
			HTTP2:       &http.HTTP2Config{SendPingTimeout: time.Minute, WriteByteTimeout: time.Minute},
			ErrorLog:    slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		},
	}
	if l.cert != "" {
		pair := &keyPair{cert: l.cert, key: l.key, log: log}
		if err := pair.load(); err != nil {
			return nil, usagef("--listen-cert and --listen-key: %w", err)
		}
		api.http.TLSConfig = &tls.Config{GetCertificate: pair.get}
	}
	if api.socket, err = net.ListenTCP("tcp", address); err != nil {
		return nil, usagef("--listen: %w", err)
	}
	return api, nil
}

// serveAPI answers each request with the daemon's present controller, until the command ends.
func (d *daemon) serveAPI() {
	s, scheme, serve := d.api.http, "http", d.api.http.Serve
	if s.TLSConfig != nil {
		scheme, serve = "https", func(socket net.Listener) error { return s.ServeTLS(socket, "", "") }
	}
	s.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { d.current.Load().handler.ServeHTTP(w, r) })
	s.RegisterOnShutdown(func() { d.current.Load().handler.Drain() })
	go func() {
		if err := serve(d.api.socket); !errors.Is(err, http.ErrServerClosed) {
			d.log.Error("the API is no longer served", "error", err)
		}
	}()
	url := scheme + "://" + d.api.socket.Addr().String()
	d.log.Info("serving the API", "url", url)
	if d.api.local {
		d.offerSignIn(url)
	}
}

// offerSignIn makes this command's own user an admin of the dashboard, since they hold the state anyway.
func (d *daemon) offerSignIn(url string) {
	me, err := user.Current()
	if err == nil {
		url, err = d.current.Load().pages.SignInLink(context.Background(), url, framework.User{Name: me.Username, Admin: true})
	}
	if err != nil {
		d.log.Warn("there is no link to the dashboard, so sign in with a token", "error", err)
		return
	}
	d.log.Info("open the dashboard with this link, which works once", "link", url)
}

// drain takes no new request, ends the streams so that their clients resume, and waits for the other requests.
func (d *daemon) drain(ctx context.Context) {
	if d.api == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, drainTime)
	defer cancel()
	if err := d.api.http.Shutdown(ctx); err != nil {
		d.log.Warn("cutting off the requests that have not finished", "error", errors.Join(err, d.api.http.Close()))
	}
}

// keyPair is a certificate that follows its files, so that renewing it takes no restart.
type keyPair struct {
	cert, key string
	log       *slog.Logger
	current   atomic.Pointer[tls.Certificate]
	// sums are those of the files when they were last read.
	sums atomic.Value
}

func (p *keyPair) load() error {
	sums := checksum(p.cert) + checksum(p.key)
	if p.sums.Swap(sums) == sums {
		return nil
	}
	pair, err := tls.LoadX509KeyPair(p.cert, p.key)
	if err == nil {
		p.current.Store(&pair)
	}
	return err
}

func (p *keyPair) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if err := p.load(); err != nil {
		p.log.Warn("the certificate's files are not usable, so it stays as it was", "error", err)
	}
	return p.current.Load(), nil
}
