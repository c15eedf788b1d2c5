package realis_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/realis"
)

func TestAddressesHaveOneNormalForm(t *testing.T) {
	for given, want := range map[string]string{
		"aurora":                       "http://aurora:8081",
		" Aurora.Example:80 ":          "http://aurora.example:80",
		"HTTP://aurora/":               "http://aurora:8081",
		"http://aurora:8081/api/":      "http://aurora:8081",
		"https://aurora":               "https://aurora:443",
		"https://proxy/east/aurora/":   "https://proxy:443/east/aurora",
		"https://proxy/a b/api":        "https://proxy:443/a%20b",
		"https://proxy/api/api":        "https://proxy:443/api/api",
		"[::1]":                        "http://[::1]:8081",
		"https://[2001:DB8:0::1]:8443": "https://[2001:db8::1]:8443",
		"b, a,http://b:8081/":          "http://a:8081,http://b:8081",
		"zk://z2:2182,z1":              "zk://z1:2181,z2:2182/aurora/scheduler",
		"ZK://[::1]/east/scheduler/":   "zk://[::1]:2181/east/scheduler",
	} {
		for _, spelling := range []string{given, want} {
			if got := newClient(t, realis.Config{Cluster: spelling}).Cluster(); got != want {
				t.Errorf("%q is %q, want %q", spelling, got, want)
			}
		}
	}
}

func TestAProxyPrefixIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mux := http.NewServeMux()
		mux.Handle("POST /east/api", &stub{})
		c := clientOf(t, mux, realis.Config{Cluster: "a/east/"})
		if got := must(c.JobURL(t.Context(), testKey)); got != "http://a:8081/east/scheduler/www/test/job" {
			t.Errorf("JobURL = %s", got)
		}
	})
}

func TestBadConfigsAreRefused(t *testing.T) {
	hook := func(*http.Request) error { return nil }
	entry := func(auth string) *realis.ClusterEntry {
		return &realis.ClusterEntry{Name: "east", ZK: "z", AuthMechanism: auth}
	}
	for _, tc := range []struct {
		config realis.Config
		want   string
	}{
		{realis.Config{}, "no cluster"},
		{realis.Config{Cluster: "ftp://a"}, `scheme is "ftp"`},
		{realis.Config{Cluster: "a,zk://z"}, "zk for the whole address"},
		{realis.Config{Cluster: "a,"}, "not a host name"},
		{realis.Config{Cluster: "http://http://a"}, "not a number"},
		{realis.Config{Cluster: "a:99999"}, "from 1 to 65535"},
		{realis.Config{Cluster: "::1"}, "brackets"},
		{realis.Config{Cluster: "zk:///aurora"}, "not a host name"},
		{realis.Config{Cluster: "a", Entry: entry("")}, "not both"},
		{realis.Config{Entry: &realis.ClusterEntry{Name: "east"}}, "neither zk nor scheduler_uri"},
		{realis.Config{Entry: entry("BASIC")}, "needs a user name"},
		{realis.Config{Entry: entry("KERBEROS"), Username: "u"}, "needs an Authorize hook"},
		{realis.Config{Cluster: "https://a,b", Username: "u"}, "both http and https"},
		{realis.Config{Cluster: "a:8443", Username: "u", TLS: realis.TLS{InsecureSkipVerify: true}}, "begin it with https://"},
		{realis.Config{Cluster: "a", Password: realis.NewSecret("p")}, "no user name"},
		{realis.Config{Cluster: "a", Username: "u:p"}, "colon"},
		{realis.Config{Cluster: "a", Username: "u", Authorize: hook}, "not both"},
		{realis.Config{Cluster: "a", Protocol: "compact"}, "protocol"},
		{realis.Config{Cluster: "a", RequestTimeout: -1}, "RequestTimeout"},
		{realis.Config{Cluster: "a", Backoff: realis.Backoff{Factor: math.NaN()}}, "Factor"},
		{realis.Config{Cluster: "a", Backoff: realis.Backoff{Jitter: 2}}, "Jitter"},
		{realis.Config{Cluster: "a", MaxReplyBytes: -1}, "MaxReplyBytes"},
		{realis.Config{Cluster: "a", ObserverPort: 1 << 16}, "observer port"},
		{realis.Config{Cluster: "a", ObserverURL: "{host}:1338"}, "observer URL"},
		{realis.Config{Cluster: "a", TLS: realis.TLS{CA: t.TempDir()}}, "no PEM certificate"},
		{realis.Config{Cluster: "a", TLS: realis.TLS{CA: "missing.pem"}}, "missing.pem"},
		{realis.Config{Cluster: "a", TLS: realis.TLS{CertFile: "c.pem"}}, "both CertFile and KeyFile"},
		{realis.Config{Cluster: "a", TLS: realis.TLS{InsecureSkipVerify: true}, Transport: roundTripper(nil)}, "no effect"},
	} {
		_, err := realis.New(tc.config)
		if wantKind(t, err, realis.ErrInvalid); !strings.Contains(err.Error(), tc.want) {
			t.Errorf("the error %q does not say %q", err, tc.want)
		}
	}
}

func TestNoCredentialIsEverShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const password = "hunter2-hunter2-hunter2-hunter2!"
		var shown bytes.Buffer
		logger := slog.New(slog.NewJSONHandler(&shown, &slog.HandlerOptions{Level: slog.LevelDebug}))
		config := realis.Config{Cluster: "a", Username: "alice", Password: realis.NewSecret(password), Logger: logger}
		key := ed25519.NewKeyFromSeed([]byte(password))
		withKey := realis.Config{Cluster: "a", TLS: realis.TLS{Base: &tls.Config{Certificates: []tls.Certificate{{PrivateKey: key}}}}}
		inURL := realis.Config{Cluster: "http://alice:" + password + "@a"}

		values := []any{
			config, &config, config.Password, withKey, fmt.Sprintf("%+v %#v", inURL, inURL), inURL.LogValue(), newClient(t, config),
			struct{ config realis.Config }{config}, []realis.Config{config},
			second(realis.New(inURL)),
			second(realis.New(realis.Config{Cluster: "http://a/?token=" + password})),
			second(realis.New(realis.Config{Entry: &realis.ClusterEntry{SchedulerURI: inURL.Cluster}})),
			second(realis.New(realis.Config{Cluster: "a", ObserverURL: inURL.Cluster})),
		}
		for _, status := range []int{200, 307, 400, 401, 403, 500, 503} {
			c := clientOf(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Location", inURL.Cluster+"/api")
				page(status, "you sent "+r.Header.Get("Authorization"))(w, r)
			}), config)
			values = append(values, c.CreateJob(t.Context(), testJob()), second(c.Tiers(t.Context())))
		}
		for _, v := range values {
			for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d", "%p", "%w"} {
				fmt.Fprintf(&shown, verb+"\n", v)
			}
			logger.InfoContext(t.Context(), "value", "v", v)
			slog.New(slog.NewTextHandler(&shown, nil)).InfoContext(t.Context(), "value", "v", v)
			_ = json.NewEncoder(&shown).Encode(v) // some have nothing to marshal
		}
		text := shown.String()
		for _, secret := range []string{
			password, hex.EncodeToString([]byte(password)), strings.Trim(fmt.Sprintf("%d", []byte(password)), "[]"),
			base64.StdEncoding.EncodeToString([]byte("alice:" + password)),
		} {
			if i := strings.Index(text, secret); i >= 0 {
				t.Errorf("a credential is shown: %s", text[max(i-300, 0):i+len(secret)])
			}
		}
		if !strings.Contains(text, `"cluster":"http://a:8081","auth":"basic"`) || !strings.Contains(text, "retrying a call") {
			t.Error("the summary or the log is missing")
		}
	})
}

func writeFile(t *testing.T, dir, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	check(t, os.WriteFile(path, data, 0o600))
	return path
}

func TestAClustersFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const clean = `[
  {"name": "east", "zk": "z1,z2:2183", "zk_port": 2182, "scheduler_zk_path": "/east/scheduler", "scheduler_uri": "http://unused",
   "proxy_url": "https://aurora.example/#,]", "auth_mechanism": "BASIC", "slave_root": "/mesos", "slave_run_directory": "current",
   "docker_registry": "ignored"},
  {"name": "west", "scheduler_uri": "http://localhost:55555"}
]`
	want := map[string]realis.ClusterEntry{
		"east": {
			Name: "east", ZK: "z1,z2:2183", ZKPort: 2182, SchedulerZKPath: "/east/scheduler", SchedulerURI: "http://unused",
			ProxyURL: "https://aurora.example/#,]", AuthMechanism: "BASIC", AgentRoot: "/mesos", AgentRunDirectory: "current",
		},
		"west": {Name: "west", SchedulerURI: "http://localhost:55555"},
	}
	for name, text := range map[string]string{
		"clean":           clean,
		"BOM and CRLF":    "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"a quoted number": strings.Replace(clean, "2182", `"2182"`, 1),
		"CR and comments": strings.ReplaceAll("// ours\n"+clean, "\n", "\r"),
		"trailing commas": strings.Replace(clean, `55555"}`, `55555", },`, 1),
		"comments":        "# ours\n" + strings.Replace(clean, "[\n", "[ // \"two\n", 1),
	} {
		got, err := realis.LoadClusters(writeFile(t, t.TempDir(), "clusters.json", []byte(text)))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestEveryFieldOfAnEntryIsHonoured(t *testing.T) {
	entry := realis.ClusterEntry{
		Name: "east", ZK: "z1, z2:2183", ZKPort: 2182, SchedulerZKPath: "/east/scheduler", SchedulerURI: "http://direct",
		ProxyURL: "https://aurora.example/", AuthMechanism: "BASIC", AgentRoot: "/mesos", AgentRunDirectory: "current",
	}
	c := newNetwork(t).client(realis.Config{Entry: &entry, Username: "u"})
	got := []string{c.Cluster(), must(c.JobURL(t.Context(), testKey)), entry.SandboxPattern("id")}
	entry.ZK = ""
	got = append(got, newClient(t, realis.Config{Entry: &entry, Username: "u"}).Cluster())
	want := []string{
		"zk://z1:2182,z2:2183/east/scheduler",
		"https://aurora.example/scheduler/www/test/job",
		"/mesos/slaves/*/frameworks/*/executors/thermos-id/runs/current/sandbox",
		"http://direct:8081",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestBadClustersFiles(t *testing.T) {
	for text, want := range map[string]string{
		"":                                 "the file is empty",
		"[{\"name\": \"a\"},\n{}]":         "entry 2 has no name",
		"[\n{“name”: “a”}]":                "line 2: invalid character",
		"\xff\xfe[\x00]\x00":               "save it as UTF-8",
		`[{"name": "a", "zk_port": 1.5}]`:  "zk_port 1.5 is not a port",
		"[\n{\"name\": \"a\"\n\"zk\": 1}]": "line 3",
		`{"name": "a"}`:                    "must be a list",
		`[{"name": "a", "zk": ["z"]}]`:     "line 1: zk must not be a JSON array",
		`[{"zk": "z"}]`:                    "entry 1 has no name",
		`[{"name": "a"}, {"name": "a"}]`:   `two entries are named "a"`,
		`[{"name": "a", "zk_port": -1}]`:   "zk_port -1 is not a port",
		strings.Repeat(" ", 5<<20):         "larger than",
	} {
		_, err := realis.LoadClusters(writeFile(t, t.TempDir(), "clusters.json", []byte(text)))
		if wantKind(t, err, realis.ErrInvalid); !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "clusters.json") {
			t.Errorf("the error %q does not say %q and name the file", err, want)
		}
	}
	wantIs(t, second(realis.LoadClusters(filepath.Join(t.TempDir(), "none"))), os.ErrNotExist)
}
