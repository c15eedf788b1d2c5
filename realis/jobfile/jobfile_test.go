package jobfile_test

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/realis/jobfile"
	"github.com/substorm-dev/substorm/thermos"
)

func sample(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func read(t *testing.T, text string) jobfile.File {
	t.Helper()
	f, err := jobfile.Read(strings.NewReader(text), "f")
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func equal[T any](t *testing.T, got, want T, options ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(want, got, options...); diff != "" {
		t.Error(diff)
	}
}

var exceptData = cmpopts.IgnoreFields(realis.Executor{}, "Data")

func TestEveryKeyOfAnAustralisJob(t *testing.T) {
	job := read(t, sample(t, "job.yaml")).Job
	equal(t, job, realis.Job{
		Key: realis.JobKey{Role: "www-data", Environment: "test", Name: "all"}, Instances: 2,
		CronSchedule: "0 3 * * *", CronCollision: realis.CronCancelNew,
		Task: realis.TaskConfig{
			Resources: realis.Resources{CPU: 0.25, RAMMB: 64, DiskMB: 128, GPU: 1},
			Ports:     append([]string{"http"}, realis.UnnamedPorts(2)...),
			Tier:      "preferred", Production: true, Priority: 4, MaxFailures: 3,
			Metadata:    map[string]string{"team": "vision", "version": "1.10"},
			Fetch:       []realis.FetchURI{{URI: "http://127.0.0.1/a.tgz", Extract: true, Cache: true}},
			Constraints: []realis.Constraint{{Name: "rack", Values: []string{"a", "b"}, Negated: true}, {Name: "host", Limit: 1}},
			Container:   realis.Container{Docker: &realis.DockerContainer{Image: "127.0.0.1:5000/app:v2"}},
			Executor:    realis.Executor{Name: thermos.ExecutorName},
		},
	}, exceptData)
	document, err := job.Task.Thermos()
	if err != nil {
		t.Fatal(err)
	}
	equal(t, document.Task.Order, [][]string{{"second-in-the-alphabet", "first"}})
	equal(t, document.Task.Resources, thermos.Resources{CPU: 0.25, RAM: 64 << 20, Disk: 128 << 20, GPU: 1})
	equal(t, document.Task.Processes[1].Cmdline, `eval $'echo "\xc3\xa9" '{{mesos.instance}}`)
}

func TestEveryKeyOfAnAustralisUpdate(t *testing.T) {
	u, err := read(t, sample(t, "update.yaml")).Update()
	equal(t, err, nil)
	equal(t, u.Settings, realis.UpdateSettings{
		Strategy: realis.StrategyVariableBatch, GroupSizes: []int{1, 2}, AutoPause: true, WatchTime: time.Minute,
		MaxInstanceFailures: 1, MaxFailedInstances: 2, NoRollback: true, PulseTimeout: 90 * time.Second, SLAAware: true,
		Only: []realis.Range{{First: 1, Last: 4}},
	})
	equal(t, u.Job.Task.Executor, realis.Executor{Name: "other", Data: "text"})
	if err := u.Validate(); err != nil || u.Job.Instances != 6 {
		t.Errorf("got %d instances, and %v", u.Job.Instances, err)
	}
}

const (
	small       = "role: r\nenvironment: test\nname: n\ninstances: 1\ncpu: 1\nram: 1\ndisk: 1\nthermos: [{name: a, cmd: b}]\n"
	smallUpdate = "jobConfig: {role: r, environment: test, name: n, instances: 1, cpu: 1, ram: 1, disk: 1, executor: {data: x}}\nupdateSettings:\n"
)

func TestWhatAnUpdateLeavesOutHasTheClientsDefault(t *testing.T) {
	for text, want := range map[string]realis.UpdateSettings{
		"":                                    {},
		"  minTimeInRunning: 0s":              {WatchTime: -1},
		"  strategy: {queue: {groupSize: 3}}": {Strategy: realis.StrategyQueue, GroupSize: 3},
		"  strategy: {batch: {groupSize: 2, autoPause: true}}": {Strategy: realis.StrategyBatch, GroupSize: 2, AutoPause: true},
	} {
		equal(t, read(t, smallUpdate+text).Settings, want)
	}
}

// The wanted values are those that 'aurora job inspect --raw' shows for the same jobs.
func TestThePythonClientsJSON(t *testing.T) {
	web := read(t, sample(t, "web.json"))
	equal(t, web, jobfile.File{
		Cluster: "devcluster",
		Job: realis.Job{Key: realis.JobKey{Role: "www-data", Environment: "test", Name: "web"}, Instances: 3, Task: realis.TaskConfig{
			Resources: realis.Resources{CPU: 0.1, RAMMB: 32, DiskMB: 64}, Ports: []string{"admin", "http"},
			Tier: "preemptible", Priority: 2, Service: true, MaxFailures: 1, ContactEmail: "ann@example.com",
			Metadata:        map[string]string{"team": "web"},
			Constraints:     []realis.Constraint{{Name: "host", Limit: 2}, {Name: "rack", Values: []string{"a", "b"}, Negated: true}},
			PartitionPolicy: &realis.PartitionPolicy{Reschedule: true, Delay: 30 * time.Second},
			SLA:             &realis.SLAPolicy{Percentage: 60, Duration: 20 * time.Second},
			Executor:        realis.Executor{Name: thermos.ExecutorName},
		}},
		Settings: realis.UpdateSettings{
			Strategy: realis.StrategyVariableBatch, GroupSizes: []int{1, 2}, AutoPause: true, WatchTime: -1, MaxFailedInstances: 1, PulseTimeout: time.Minute,
		},
	}, exceptData)
	var sent, written map[string]any
	if err := errors.Join(json.Unmarshal([]byte(web.Job.Task.Executor.Data), &sent), json.Unmarshal([]byte(sample(t, "web.json")), &written)); err != nil {
		t.Fatal(err)
	}
	delete(written, "instances")
	delete(written, "update_config")
	equal(t, sent, written)

	nightly := read(t, sample(t, "nightly.json")).Job
	equal(t, nightly.Task.Container, realis.Container{
		Image: &realis.DockerImage{Name: "127.0.0.1/a", Tag: "1"}, Volumes: []realis.Volume{{HostPath: "/h", ContainerPath: "/c", ReadOnly: true}},
	})
	equal(t, []any{nightly.CronSchedule, nightly.CronCollision, *nightly.Task.SLA}, []any{"0 3 * * *", realis.CronCancelNew, realis.SLAPolicy{Count: 1, Duration: 5 * time.Second}})

	docker := read(t, sample(t, "docker.json")).Job.Task
	equal(t, *docker.Container.Docker, realis.DockerContainer{Image: "127.0.0.1/a:1", Parameters: []realis.DockerParameter{{Name: "label", Value: "x"}}})
	equal(t, []any{docker.Executor, *docker.SLA}, []any{realis.Executor{Name: "other", Data: "text"}, realis.SLAPolicy{CoordinatorURL: "http://127.0.0.1/x", StatusKey: "drain"}})

	old, queue := read(t, sample(t, "old.json")), read(t, `{"jobs": [`+sample(t, "queue.json")+`]}`)
	equal(t, old.Job.Task.Container.Docker.Image, "127.0.0.1/a:1")
	equal(t, old.Settings, realis.UpdateSettings{Strategy: realis.StrategyBatch, GroupSize: 2, WatchTime: 45 * time.Second})
	equal(t, *queue.Job.Task.Container.Appc, realis.AppcImage{Name: "a", ID: "sha512-0"})
	equal(t, queue.Settings, realis.UpdateSettings{Strategy: realis.StrategyQueue, GroupSize: 2, WatchTime: 45 * time.Second})
}

func TestAJobReadsBackFromItsOwnJSON(t *testing.T) {
	for _, name := range []string{"job.yaml", "web.json", "nightly.json"} {
		job := read(t, sample(t, name)).Job
		encoded, err := json.Marshal(job)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, read(t, string(encoded)).Job, job)
	}
}

func TestAJobFileWithUpdateSettingsIsAJobButNoUpdate(t *testing.T) {
	f := read(t, small+"updateSettings: {instanceRanges: [{start: 1, end: 4}], strategy: {name: Batch}}")
	equal(t, f.Job, read(t, small).Job)
	if _, err := f.Update(); !errors.Is(err, realis.ErrInvalid) || !strings.Contains(err.Error(), "under jobConfig") {
		t.Errorf("its update has the error %v", err)
	}
}

func TestFaultsHaveTheirLineAndField(t *testing.T) {
	with := func(text, old, replacement string) string { return strings.Replace(text, old, replacement, 1) }
	hello := strings.ReplaceAll(sample(t, "hello.json"), `, "task"`, ",\n\"task\"")
	for _, c := range []struct{ text, want string }{
		{"", "f: the file holds no job"},
		{small + "---\n" + small, "f:10: the file has a second document"},
		{"apiVersion: substorm/v1", "f:1: apiVersion: this is a spec"},
		{small + "servce: true", `f:9: servce: unknown field; did you mean "service"?`},
		{"jobConfig: {updateSettings: {}}", "f:1: jobConfig.updateSettings: unknown field; it belongs beside jobConfig"},
		{with(small, "instances: 1\n", ""), "f:1: instances: is required"},
		{with(small, "instances: 1", "instances: 0"), "f:4: instances: the instance count is 0"},
		{with(small, "name: n", "name: a b"), `f:3: name: the name is "a b"`},
		{with(small, "ram: 1", "ram: 0"), "f:6: ram: is too small"},
		{with(small, "ram: 1", "ram: 1G"), "f:6: ram: must be a whole number"},
		{with(small, "cmd: b", "cmd: '{{nobody}}'"), "f:8: thermos[0].cmd: "},
		{with(small, "}]", "}, {name: a, cmd: c}]"), "f:8: thermos"},
		{with(small, "thermos: [{name: a, cmd: b}]", ""), "f:1: the job has nothing to run"},
		{small + "executor: {name: x}", "f:9: executor: cannot be given with thermos"},
		{small + "port: 8080", "f:9: port: is how many ports"},
		{small + "container: {docker: {name: 'a:1', tag: 2}}", "f:9: container.docker.tag: "},
		{small + "cronSchedule: daily", "f:9: cronSchedule: the cron schedule"},
		{small + "limitConstraints:\n- {name: a, limit: 1}\n- {name: b}", "f:11: limitConstraints[1]: "},
		{with(smallUpdate, "instances: 1, ", ""), "f:1: jobConfig.instances: is required"},
		{with(smallUpdate, "cpu", "service: false, cpu"), "f:1: jobConfig.service: is false"},
		{smallUpdate + "  instanceRanges: []", "f:3: updateSettings.instanceRanges: is empty"},
		{smallUpdate + "  instanceRanges:", "f:3: updateSettings.instanceRanges: is empty"},
		{smallUpdate + "  instanceRanges: [{last: 2}]", "f:3: updateSettings.instanceRanges[0]: needs both"},
		{smallUpdate + "  instanceRanges: [{first: 3, last: 2}]", "f:3: updateSettings.instanceRanges: the last instance"},
		{smallUpdate + "  minTimeInRunning: 45", "f:3: updateSettings.minTimeInRunning: must be a time with its unit"},
		{smallUpdate + "  slaAware: true", "f:3: updateSettings.slaAware: needs an slaPolicy"},
		{smallUpdate + "  strategy: {queue: {groupSize: 1}, batch: {groupSize: 1}}", "f:3: updateSettings.strategy: must have only one"},
		{smallUpdate + "  strategy: {batch: {}}", "f:3: updateSettings.strategy: needs a group size"},
		{with(hello, `"max_concurrency"`, `"max_concurency"`), "f:2: task.max_concurency: unknown field"},
		{with(hello, `"daemon"`, `"demon"`), "f:2: task.processes[0].demon: unknown field"},
		{with(hello, `"watch_secs"`, `"watch"`), "f:1: update_config.watch: unknown field"},
		{with(hello, `"ram": 16777216`, `"ram": 16`), "f:2: task.resources.ram: is too small"},
		{with(hello, "mesos.instance", "nobody"), "f:2: task.processes[0].cmdline: "},
		{`{"jobs": [` + hello + "," + hello + `]}`, "f:1: jobs: must be the only key, and list one job"},
	} {
		_, err := jobfile.Read(strings.NewReader(c.text), "f")
		if _, located := errors.AsType[*jobfile.Error](err); !located || !errors.Is(err, realis.ErrInvalid) || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestHostsAreAListOrLines(t *testing.T) {
	for text, want := range map[string][]string{`["a", "10.0.0.1"]`: {"a", "10.0.0.1"}, "a\r\nb\r\n": {"a", "b"}, "# idle\na\n\nb\n": {"a", "b"}, "[]": nil, "": nil} {
		hosts, err := jobfile.ReadHosts(strings.NewReader(text), "f")
		if !slices.Equal(hosts, want) || (err == nil) != (want != nil) {
			t.Errorf("%q: got %q and %v", text, hosts, err)
		}
	}
}

func TestAConfigurationFile(t *testing.T) {
	config, err := jobfile.ReadConfig(strings.NewReader(
		"scheduler: http://s\nzk: [a, 'b:1']\nzkPath: /x/\nusername: ann\npassword: 007\nclientKey: k\nclientCert: c\ncaCertsPath: d\nskipCertVerification: true"), "f")
	equal(t, config.TLS, realis.TLS{CA: "d", CertFile: "c", KeyFile: "k", InsecureSkipVerify: true})
	if err != nil || config.Cluster != "zk://a,b:1/x" || config.Username != "ann" || config.Password.String() == "" {
		t.Errorf("got %v and %v", config, err)
	}
	if config, err := jobfile.ReadConfig(strings.NewReader("---\n#zk:\n"), "f"); err != nil || config.Cluster != "" {
		t.Errorf("comments alone gave %v and %v", config, err)
	}
}

func TestAFaultInAConfigurationFileQuotesNoPassword(t *testing.T) {
	for _, line := range []string{"password: *s3cret", "password: &s3cret", "password:s3cret: x", "password:s3cret", "password: !s3cret"} {
		_, err := jobfile.ReadConfig(strings.NewReader("username: ann\n"+line+"\n"), "f")
		if !errors.Is(err, realis.ErrInvalid) || strings.Contains(err.Error(), "s3cret") || !strings.HasPrefix(err.Error(), "f:2:") {
			t.Errorf("%q gave %v", line, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, name := range []string{"job.yaml", "update.yaml", "web.json", "nightly.json"} {
		f.Add(sample(f, name))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if file, err := jobfile.Read(strings.NewReader(text), "f"); err == nil && file.Job.Validate() != nil {
			t.Errorf("read an invalid job: %v", file.Job.Validate())
		}
	})
}
