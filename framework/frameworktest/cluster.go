package frameworktest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/frameworktest/internal/wrapper"
	"github.com/substorm-dev/substorm/framework/internal/idle"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/internal/memnet"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

// longestTest is how much fake time may pass before a test counts as stuck. Fake time never runs out by itself.
const longestTest = 366 * 24 * time.Hour

// loaded is a real time, and so later than any that a bubble begins with.
var loaded = time.Now()

// Cluster is an embedded scheduler whose processes follow scripts, with a client and a store for
// Controllers to share. It ends with its test, and is safe for concurrent use.
type Cluster struct {
	t         testing.TB
	scheduler *local.Scheduler
	config    framework.Config
	network   memnet.Network

	mu          sync.Mutex
	scripts     []*Script
	processes   []*Process
	history     history
	controllers []*framework.Controller
	// usual is the one that Controller returns, or nil.
	usual    *framework.Controller
	mistakes []string
}

// New starts a Cluster of four roomy agents. Call it within [synctest.Test].
func New(t testing.TB) *Cluster {
	t.Helper()
	return NewWith(t, local.Config{})
}

// NewWith is [New] with other agents, flags or timing. The kit sets the config's InMemory, Simulate, Exec and OnChange.
func NewWith(t testing.TB, config local.Config) *Cluster {
	t.Helper()
	if !time.Now().Before(loaded) {
		t.Fatal("frameworktest: a Cluster runs on fake time, so make it within synctest.Test")
	}
	c := &Cluster{t: t, history: newHistory()}
	pace := idle.NewPace()
	agents := &wrapper.Agents{
		Client: &http.Client{Transport: &http.Transport{DialContext: c.network.Dial, DisableKeepAlives: true}},
		Run:    c.run, OnOutput: pace.Wake, OnFault: func(err error) { c.mistake("%v", err) },
	}
	config.InMemory, config.Simulate, config.Exec, config.OnChange = true, true, agents.Exec, pace.Stir
	var err error
	c.scheduler, err = local.Start(config)
	c.must(err)
	t.Cleanup(c.close)
	agents.Root, err = filepath.EvalSymlinks(c.scheduler.WorkDir())
	c.must(err)

	client, err := realis.New(c.scheduler.ClientConfig())
	c.must(err)
	watchdog := time.AfterFunc(longestTest, c.endStuckTest)
	t.Cleanup(func() {
		watchdog.Stop()
		_ = client.Close() // it cannot fail
	})
	c.config = framework.Config{
		Client: client, Store: framework.NewMemoryStore(), Aurora: framework.Aurora{Role: "test"},
		SharedRoot: filepath.Join(agents.Root, "shared"), Advertise: "127.0.0.1", Listen: c.network.Listen,
		Logger: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn, ReplaceAttr: withoutStack})),
	}
	idle.SetPace(&c.config, pace)
	return c
}

// withoutStack keeps a text handler from printing an error's stack trace.
func withoutStack(_ []string, a slog.Attr) slog.Attr {
	if err, ok := a.Value.Any().(error); ok {
		return slog.String(a.Key, err.Error())
	}
	return a
}

// Example runs the body of an Example function on fake time, with a new Cluster. An
// Example has no *testing.T, so mistakes are printed, which spoils the output that it expects.
func Example(body func(*Cluster)) {
	var panicked string
	// Only a T opens a bubble, and package testing makes none without printing to the Example's output.
	// An empty one serves as long as nothing is reported to it, so printing and this recover take all reports.
	synctest.Test(new(testing.T), func(t *testing.T) {
		defer func() {
			if value := recover(); value != nil {
				panicked = fmt.Sprintf("%v\n\n%s", value, debug.Stack())
			}
		}()
		body(New(printing{t}))
	})
	if panicked != "" {
		panic(panicked)
	}
}

// printing is a test that nobody is told of.
type printing struct{ testing.TB }

func (printing) Output() io.Writer { return io.Discard }
func (printing) Error(args ...any) { fmt.Println(args...) }
func (printing) Fatal(args ...any) { panic(fmt.Sprint(args...)) }

// Config returns the Config of a Controller of this Cluster. Add your own hooks, queues or Store to it.
// Every call gives the same Client and the same Store, which is in memory. Its Logger puts warnings in the test's log.
func (c *Cluster) Config() framework.Config { return c.config }

// UnpacedConfig is [Cluster.Config] for a Controller that makes every poll, as a real one does. A quiet hour then costs about 20 times as much.
func (c *Cluster) UnpacedConfig() framework.Config {
	config := c.config
	idle.SetPace(&config, nil)
	return config
}

// Scheduler returns the embedded scheduler, for its faults and its ClientConfig.
func (c *Cluster) Scheduler() *local.Scheduler { return c.scheduler }

// NewController is [framework.New] for a Controller that is closed when the test ends.
func (c *Cluster) NewController(config framework.Config) *framework.Controller {
	c.t.Helper()
	controller, err := framework.New(config)
	c.must(err)
	c.t.Cleanup(func() {
		if err := controller.Close(); err != nil {
			c.mistake("closing a Controller: %v", err)
		}
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.controllers = append(c.controllers, controller)
	return controller
}

// Controller returns a Controller with the Cluster's own Config. It is the same one until that is killed.
func (c *Cluster) Controller() *framework.Controller {
	c.t.Helper()
	c.mu.Lock()
	usual := c.usual
	c.mu.Unlock()
	if usual == nil {
		usual = c.NewController(c.config)
		c.mu.Lock()
		c.usual = usual
		c.mu.Unlock()
	}
	return usual
}

// Kill ends a Controller, whoever has made it, as SIGKILL would. Unlike Close, it waits for no
// request and records nothing more. Its tasks run on, and another Controller on its Store can take them up.
func (c *Cluster) Kill(controller *framework.Controller) {
	c.mu.Lock()
	if c.usual == controller {
		c.usual = nil
	}
	c.mu.Unlock()
	if err := service.Kill(controller.Service()); err != nil {
		c.mistake("killing a Controller: %v", err)
	}
}

// Pass lets fake time go by, and returns when all that is due by then has been done.
// Only one goroutine at a time may call it.
func (c *Cluster) Pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// HTTPClient returns a client whose every request goes to a handler, whatever the URL's host.
// It stands in for httptest.NewServer, whose socket would stop fake time.
func (c *Cluster) HTTPClient(handler http.Handler) *http.Client {
	c.t.Helper()
	listener, err := c.network.Listen(c.t.Context(), "tcp", "127.0.0.2:0")
	c.must(err)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }() // it ends when the server is closed
	transport := &http.Transport{DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return c.network.Dial(ctx, network, listener.Addr().String())
	}}
	c.t.Cleanup(func() {
		transport.CloseIdleConnections()
		_ = errors.Join(server.Close(), listener.Close()) // neither has a socket to fail
	})
	return &http.Client{Transport: transport}
}

// Processes returns every run of a process so far, in the order in which they started.
func (c *Cluster) Processes() []*Process {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.processes)
}

func (c *Cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal("frameworktest: " + err.Error())
	}
}

// maxMistakes keeps a thousand tasks with the same mistake from burying the first.
const maxMistakes = 10

// mistake fails the test, and lets it go on.
func (c *Cluster) mistake(format string, args ...any) {
	text := "frameworktest: " + fmt.Sprintf(format, args...)
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.mistakes) < maxMistakes && !slices.Contains(c.mistakes, text) {
		c.mistakes = append(c.mistakes, text)
		c.t.Error(text)
	}
}

// endStuckTest ends every call that waits for a Controller of the kit's making. A test that waits for another panics.
func (c *Cluster) endStuckTest() {
	running := slices.DeleteFunc(c.Processes(), func(p *Process) bool { return p.ended.Load() })
	c.mistake("the test has not ended after a year of fake time; still running: %s", list(running))
	c.mu.Lock()
	controllers, mistakes := slices.Clone(c.controllers), strings.Join(c.mistakes, "\n")
	c.mu.Unlock()
	time.AfterFunc(24*time.Hour, func() { panic(mistakes) })
	for _, controller := range controllers {
		c.Kill(controller)
	}
}

func (c *Cluster) close() {
	if err := c.scheduler.Close(); err != nil {
		c.mistake("closing the embedded scheduler: %v", err)
	}
	if !c.t.Failed() {
		c.reportUnusedScripts()
	}
}
