//go:build unix && !race

// Nearly all of this test's time is spent outside Go, so it is left out under the race detector.

package htmlreport

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

// requireVariable, when set, turns a missing browser into a failure.
const requireVariable = "SUBSTORM_TEST_REQUIRE_BROWSER"

// hostileTexts would, as markup, run a script or make a request. The page's own address tells which page made it.
var hostileTexts = []string{
	`</title></text></svg></pre><script>ran=1</script><img src=trap>`,
	`"'><img src=trap onerror=ran=1>" autofocus onfocus="ran=1`,
	`--></style><style>@import "trap";</style><iframe src=trap></iframe>`,
}

// hostileReports have a text wherever one from outside can stand.
func hostileReports(text string) (Experiment, Framework) {
	e := experimentOf("1", "2", "Failed")
	x := e.Experiment
	x.Metadata.Name, x.Status.Message, x.Status.State = text, text, spec.ExperimentFailed
	x.Spec.Objective.ObjectiveMetricName, x.Spec.Objective.AdditionalMetricNames = text, []string{text + "2"}
	x.Spec.Algorithm = spec.Algorithm{AlgorithmName: text, AlgorithmSettings: []spec.AlgorithmSetting{{Name: text, Value: text}}}
	x.Spec.Parameters = []spec.Parameter{{Name: text, ParameterType: spec.ParameterCategorical, FeasibleSpace: spec.FeasibleSpace{List: []string{text}}}}
	for i := range e.Trials {
		t := &e.Trials[i]
		t.Name, t.Message, t.ParameterAssignments = text, text, []spec.ParameterAssignment{{Name: text, Value: text}}
	}
	e.Trials[2].Objective = spec.MetricValue(text)

	f := eventful()
	m, end := &f.Framework.Metadata, f.Framework.Status.AttemptStatus.CompletionStatus
	m.Name, m.Cluster, f.Framework.Spec.Description, end.Phrase, end.Trigger.Message = text, text, text, text, text
	for i := range f.Attempts {
		a := &f.Attempts[i].AttemptStatus
		f.Attempts[i].TaskRoleName, a.Host, a.AuroraTaskID = text, text, text
		a.CompletionStatus.Phrase, a.CompletionStatus.Diagnostics, a.CompletionStatus.Exit = text, text, &spec.ProcessExit{LogTail: text}
	}
	f.Metrics.Message, f.Metrics.Attempts[0].Metrics[0] = text, spec.Metric{Name: text, Latest: spec.MetricValue(text), Count: 2}
	return e, f
}

// seen is what the browser finds in a page.
type seen struct {
	Ran, Styled, Overflows bool
	// Foreign counts elements and attributes that the template does not have. Drawn counts charts with something in sight.
	Foreign, Drawn int
	Text           string
}

// inspector loads the pages in frames as narrow as a phone, and posts what it sees.
const inspector = `<!doctype html><link rel=icon href="data:,"><script>
onload = () => fetch("/seen", {method: "POST", body: JSON.stringify(Object.fromEntries([...document.querySelectorAll("iframe")].map(frame => {
	const w = frame.contentWindow, d = w.document, inSight = e => e.getBoundingClientRect().width > 3;
	return [frame.id, {
		Ran: !!w.ran, Styled: w.getComputedStyle(d.querySelector(".cards")).display == "flex", Overflows: d.documentElement.scrollWidth > w.innerWidth,
		Foreign: d.querySelectorAll("script, img, iframe, body style, [onfocus]").length, Text: d.body.innerText,
		Drawn: [...d.querySelectorAll("figure")].filter(f => [...f.querySelectorAll("circle, .line, .bar")].some(inSight)).length,
	}];
})))})</script>`

func TestInABrowser(t *testing.T) {
	slow.Test(t)
	browser, err := exec.LookPath("chromium")
	if err != nil && os.Getenv(requireVariable) != "" {
		t.Fatalf("%s is set, and this needs Debian's chromium", requireVariable)
	} else if err != nil {
		t.Skip("needs Debian's chromium")
	}
	text := strings.Join(hostileTexts, "")
	policy := regexp.MustCompile(`<meta http-equiv[^>]*>`)
	unguarded := func(page drawn) string { return policy.ReplaceAllString(string(page), "") }
	pages := map[string]string{}
	for i, text := range hostileTexts {
		e, f := hostileReports(text)
		// The escaping must hold without the policy.
		pages[fmt.Sprint("experiment", i)], pages[fmt.Sprint("framework", i)] = unguarded(draw(t, e)), unguarded(draw(t, f))
	}
	// The policy must hold without the escaping, and with neither the test must notice.
	injected := drawn(strings.Replace(string(draw(t, eventful())), "<footer>", text, 1))
	pages["policy"], pages["neither"] = string(injected), unguarded(injected)

	found, requested := browse(t, browser, pages)
	for name := range pages {
		page := found[name]
		if want := name == "neither"; page.Ran != want || requested[name] != want {
			t.Errorf("%s: a script ran: %v; something was requested: %v", name, page.Ran, requested[name])
		}
		if !page.Styled || page.Drawn < 2 {
			t.Errorf("%s: styled: %v; charts in sight: %d", name, page.Styled, page.Drawn)
		}
	}
	for i, text := range hostileTexts {
		for name, charts := range map[string]int{fmt.Sprint("experiment", i): 4, fmt.Sprint("framework", i): 2} {
			if page := found[name]; page.Foreign > 0 || page.Overflows || page.Drawn != charts || !strings.Contains(page.Text, text) {
				t.Errorf("%s, which should have %d charts and its text intact: %+v", name, charts, page)
			}
		}
	}
}

// browse returns what is seen in each page, and which pages have requested anything.
func browse(t *testing.T, browser string, pages map[string]string) (found map[string]seen, requested map[string]bool) {
	t.Helper()
	index, posted := inspector, make(chan map[string]seen, 1)
	var mu sync.Mutex
	requested = map[string]bool{}
	mux := http.NewServeMux()
	for name, page := range pages {
		index += fmt.Sprintf(`<iframe id=%s src=/%[1]s/ width=360 height=600></iframe>`, name)
		mux.HandleFunc("/"+name+"/{$}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, page) })
	}
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, index) })
	mux.HandleFunc("/{page}/", func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		requested[r.PathValue("page")] = true
	})
	mux.HandleFunc("POST /seen", func(_ http.ResponseWriter, r *http.Request) {
		var all map[string]seen
		if err := json.NewDecoder(r.Body).Decode(&all); err != nil {
			t.Error(err)
		}
		posted <- all
	})
	server := httptest.NewServer(mux)
	defer server.Close()

	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	defer cancel()
	var log strings.Builder
	ended := launch(ctx, t, browser, server.URL, &log)
	select {
	case found = <-posted:
		cancel()
		<-ended
	case err := <-ended:
		t.Fatalf("the browser has ended: %v\n%s", err, &log)
	}
	return found, requested
}

// launch starts a browser that can reach only the loopback address. It and its children are killed when ctx ends.
func launch(ctx context.Context, t *testing.T, browser, url string, log io.Writer) <-chan error {
	t.Helper()
	home := t.TempDir()
	cmd := exec.CommandContext(ctx, browser, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--user-data-dir="+home, url)
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // it does not start as root otherwise
	}
	cmd.Env = append(os.Environ(), "HOME="+home, "TMPDIR="+home, "XDG_CONFIG_HOME="+home, "XDG_CACHE_HOME="+home)
	cmd.Stderr, cmd.WaitDelay = log, 10*time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	ended := make(chan error, 1)
	go func() { ended <- cmd.Run() }()
	return ended
}
