//go:build unix

package pod

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework/spec"
)

// run runs a script in bash, and returns its exit code and output.
func run(t *testing.T, command spec.Command, env ...string) (int, string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", "-c", command.Shell)
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return cmd.ProcessState.ExitCode(), string(output)
}

func TestMountPathsMoveIntoTheSandbox(t *testing.T) {
	const mounts = "volumeMounts: [{name: v, mountPath: /data/}, {name: v, mountPath: /data/in, subPath: sub}]"
	for arg, want := range map[string]string{
		"/data":                        "%",
		"--out=/data/x:/data/in/y":     "--out=%/x:%/sub/y",
		`cd "/data" && cat>/data/inn`:  `cd "%" && cat>%/inn`,
		"file:///data -I/data":         "file://% -I%",
		"${D:-/data}":                  "$${D:-%}",
		"/database /data.bak /my/data": "/database /data.bak /my/data",
		"./data ~/data http://h/data":  "./data ~/data http://h/data",
		`$A/data ${A}/data "$A"/data`:  `$A/data ${A}/data "$A"/data`,
		"$(SUBSTORM_SHARED_DIR)/data":  "$(SUBSTORM_SHARED_DIR)/data",

		"rsync /data/ backup:/data/":         "rsync %/ backup:/data/",
		"hdfs:/data/y hdfs:///data s3:/data": "hdfs:/data/y hdfs:///data s3:/data",
		`me@h.org:/data $H:/data "$H":/data`: `me@h.org:/data $H:/data "$H":/data`,
		`h::/data h:"/data" [::1]:/data`:     `h::/data h:"/data" [::1]:/data`,
		`.:/data file:/data {"a":"/data"}`:   `.:% file:% {"a":"%"}`,
		"${A_DIR}:/data MANPATH=man:/data":   "$${A_DIR}:% MANPATH=man:%",
	} {
		task := convert(t, "volumes: [{name: v, emptyDir: {}}], "+one("args: ['"+arg+"'], "+mounts), "containers[0].volumeMounts[1]", "containers[0].volumeMounts[0]")
		same(t, strings.ReplaceAll(want, "%", "$(SUBSTORM_SANDBOX)/volumes/v"), task.Processes[1].Command.Args[1])
	}
}

func TestVolumesAreMadeFirst(t *testing.T) {
	task := convert(t, "volumes: [{name: v, emptyDir: {}}, {name: shm, emptyDir: {medium: Memory}}], "+
		one("workingDir: /d/work, args: [$(A), /dev/shm], env: [{name: A, value: /d/a}, {name: PYTHONPATH, value: 'lib:/d'}, {name: TO, value: 'backup:/d'}], "+
			"volumeMounts: [{name: v, mountPath: /d, subPathExpr: t$(FC_TASK_INDEX)}, {name: shm, mountPath: /dev/shm}]"),
		"containers[0].volumeMounts[0]")
	const dir = "$(SUBSTORM_SANDBOX)/volumes/v/t$(FC_TASK_INDEX)"
	same(t, spec.Process{
		Name: "c", Command: spec.Exec("x", dir+"/a", "/dev/shm"), Env: map[string]string{"A": dir + "/a", "PYTHONPATH": "lib:" + dir, "TO": "backup:/d"},
		WorkingDir: dir + "/work", ExpandVariables: true,
	}, task.Processes[1])
	same(t, [][]string{{volumeProcess, "c"}}, task.Order)

	sandbox := filepath.Join(t.TempDir(), "a b")
	_, output := run(t, task.Processes[0].Command, "SUBSTORM_SANDBOX="+sandbox, "FC_TASK_INDEX=3")
	if _, err := os.Stat(filepath.Join(sandbox, "volumes/v/t3/work")); err != nil {
		t.Error(err, output)
	}
}

func TestAScriptIsNotGivenAPathThatItWouldSplit(t *testing.T) {
	task := convert(t, "volumes: [{name: v, emptyDir: {}}], "+one("args: [rm -r /d/old], volumeMounts: [{name: v, mountPath: /d}]"), "containers[0].volumeMounts[0]")
	for name, want := range map[string]int{"plain-é_1.2": 0, "a b": 210, "a'b": 210, "a$b": 210, "a[b": 210, "a`b": 210, `a\b`: 210} {
		if code, output := run(t, task.Processes[0].Command, "SUBSTORM_SANDBOX="+filepath.Join(t.TempDir(), name)); code != want {
			t.Errorf("%s: exit %d, want %d: %s", name, code, want, output)
		}
	}
}

func TestAnExecProbeNeedsAShellOnlyForWhatIsKnownLate(t *testing.T) {
	check := convert(t, one(`env: [{name: A, value: "it's $(FC_TASK_INDEX)"}],
  livenessProbe: {exec: {command: [printf, "%s|", $(A), $(FC_NONE), ""]}, initialDelaySeconds: 5, failureThreshold: 1},
  startupProbe: {exec: {command: [x]}, failureThreshold: 30}`), "containers[0].startupProbe").HealthCheck
	same(t, []int{305, 10, 1, 0}, []int{*check.InitialIntervalSeconds, *check.IntervalSeconds, *check.TimeoutSeconds, *check.MaxConsecutiveFailures})
	_, output := run(t, check.Command, "FC_TASK_INDEX=3")
	same(t, "it's 3|$(FC_NONE)||", output)

	check = convert(t, one("image: i, env: [{name: A, value: a}], livenessProbe: {exec: {command: [cat, $(A)]}}")).HealthCheck
	same(t, spec.Exec("cat", "a"), check.Command)
	same(t, false, check.OnAgent)
}

func TestProbesBelongToTheirContainers(t *testing.T) {
	task := convert(t, `initContainers: [{name: side, image: i, restartPolicy: Always, startupProbe: {tcpSocket: {port: 9}, periodSeconds: 2, failureThreshold: 30}}],
  containers: [{name: a, image: i}, {name: b, image: i, livenessProbe: {exec: {command: [x]}}}]`)
	same(t, "b", task.HealthCheck.Process)
	same(t, &spec.HealthCheck{
		Command: spec.Shell("exec 3<>/dev/tcp/'127.0.0.1'/'9'"), OnAgent: true,
		InitialIntervalSeconds: new(0), IntervalSeconds: new(2), TimeoutSeconds: new(1), MaxConsecutiveFailures: new(29),
	}, task.Processes[0].StartupCheck)
}

func TestAHostPathIsHeldToItsType(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "a b")
	for _, c := range []struct {
		path, kind string
		want       int
	}{
		{file, "File", 0}, // The mount reports a path that is missing.
		{file, "FileOrCreate", 0}, {file, "File", 0}, {file, "Directory", 210}, {file, "Socket", 210},
		{dir, "Directory", 0}, {dir, "FileOrCreate", 210}, {os.DevNull, "CharDevice", 0}, {os.DevNull, "BlockDevice", 210},
	} {
		p := convert(t, mounting("hostPath: {path: "+c.path+", type: "+c.kind+"}", "")).Processes[0]
		code, output := run(t, p.Command)
		if code != c.want || !p.OnAgent || code != 0 && !strings.Contains(output, c.path) {
			t.Errorf("%s as %s: exit %d, want %d: %s", c.path, c.kind, code, c.want, output)
		}
	}
	same(t, "c", convertWith(t, Options{Runtime: spec.RuntimeMesos}, mounting("hostPath: {path: /d, type: File}", ""), "volumes[0].hostPath.type").Processes[0].Name)
}

func TestANetworkProbeAsksThePortThatTheContainerUses(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/ok", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("web.test/private", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Token") != "it's 100%" {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	_, number, err := net.SplitHostPort(server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	for probe, want := range map[string]int{
		"httpGet: {port: web, path: ok}": 0, "httpGet: {port: web, path: /gone}": 1, "tcpSocket: {host: 127.0.0.1, port: " + number + "}": 0,
		`httpGet: {port: web, path: /private, httpHeaders: [{name: Host, value: web.test}, {name: Token, value: "it's 100%"}]}`: 0,
		`httpGet: {port: web, path: /private, httpHeaders: [{name: Host, value: web.test}]}`:                                    1,
	} {
		task := convert(t, one(fmt.Sprintf("ports: [{name: web, containerPort: %s}], livenessProbe: {%s}", number, probe)), "containers[0].ports[0]")
		if code, output := run(t, task.HealthCheck.Command); code != want {
			t.Errorf("%s: exit %d, want %d: %s", probe, code, want, output)
		}
	}

	const assigned = "args: [$(PORT_WEB)], ports: [{name: web, containerPort: 80}], "
	same(t, &spec.HTTPCheck{Port: "web", Path: "/"}, convert(t, one(assigned+"livenessProbe: {httpGet: {port: 80}}")).HealthCheck.HTTP)
	if code, output := run(t, convert(t, one(assigned+"livenessProbe: {tcpSocket: {port: web}}")).HealthCheck.Command, "PORT_WEB="+number); code != 0 {
		t.Errorf("exit %d: %s", code, output)
	}
}
