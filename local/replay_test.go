package local_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/internal/testkit/exchanges"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/realis/aurora"
)

// leftOut lists the methods that the scheduler refuses by name.
var leftOut = []string{"performBackup", "listBackups", "stageRecovery", "queryRecovery", "deleteRecoveryTasks", "commitRecovery", "unloadRecovery"}

// TestReplay plays each conversation with the real Aurora against a simulated
// scheduler on fake time, and demands the recorded answers.
func TestReplay(t *testing.T) {
	slow.Test(t)
	for _, scenario := range exchanges.All() {
		t.Run(scenario.Name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				scheduler, client := localtest.New(t, recordedConfig(t, scenario))
				p := &player{T: t, scheduler: scheduler, client: client, web: webClient(t, scheduler), releases: map[string]func(){}}
				for _, step := range scenario.Steps {
					p.line = step.Line
					p.play(step)
					time.Sleep(time.Millisecond) // so that tasks can be told apart by age
				}
			})
		})
	}
}

func recordedConfig(t *testing.T, s exchanges.Scenario) local.Config {
	first := s.Agents[0]
	c := local.Config{
		Simulate: true, InMemory: true, Open: true, Flags: local.AuroraFlags(),
		Agents: len(s.Agents), CPUs: first.CPUs, Memory: first.RAMMB << 20, Disk: first.DiskMB << 20, GPUs: int(first.GPUs),
	}
	for _, a := range s.Agents {
		c.Attributes = append(c.Attributes, a.Attributes)
	}
	durations := map[string]*time.Duration{
		"history_min_retention_threshold":   &c.Timing.HistoryMinAge,
		"history_prune_threshold":           &c.Timing.HistoryMaxAge,
		"host_maintenance_polling_interval": &c.Timing.SLAInterval,
		"initial_flapping_task_delay":       &c.Timing.InitialFlapDelay,
		"max_flapping_task_delay":           &c.Timing.MaxFlapDelay,
		"preemption_delay":                  &c.Timing.PreemptionDelay,
		"preemption_slot_search_interval":   &c.Timing.PreemptionInterval,
		"transient_task_state_timeout":      &c.Timing.TransientTimeout,
	}
	opposites := map[string]*bool{
		"allow_container_volumes":     &c.Flags.DenyVolumes,
		"allow_docker_parameters":     &c.Flags.DenyDockerParameters,
		"allow_gpu_resource":          &c.Flags.DenyGPUs,
		"enable_mesos_fetcher":        &c.Flags.DenyFetcher,
		"require_docker_use_executor": &c.Flags.AllowDockerWithoutExecutor,
	}
	for name, raw := range s.Flags {
		switch value := strings.Trim(string(raw), `"`); {
		case durations[name] != nil:
			*durations[name] = must(time.ParseDuration(strings.TrimSuffix(value, "ecs")))
		case opposites[name] != nil:
			*opposites[name] = value == "false"
		case name == "allowed_container_types":
			c.Flags.DenyDocker = !strings.Contains(value, "DOCKER")
		case name == "history_max_per_job_threshold":
			check(t, json.Unmarshal(raw, &c.Flags.HistoryPerJob))
		case name == "http_authentication_mechanism":
			c.Open, c.Users = false, []local.User{{Name: "root", Password: "secret"}, {Name: "alice", Password: "secret", Roles: []string{"www"}}}
		case name == "partition_aware", name == "initial_task_kill_retry_interval", name == "preemption_slot_search_initial_delay":
			// These tune how Aurora talks to Mesos and when its own threads start.
		default:
			t.Fatalf("the flag %s has no counterpart", name)
		}
	}
	return c
}

type player struct {
	*testing.T
	scheduler *local.Scheduler
	client    *realis.Client
	web       *http.Client
	line      int
	updates   []*aurora.JobUpdateKey
	releases  map[string]func()
	standby   string
}

func (p *player) fail(format string, args ...any) {
	p.Helper()
	p.Fatalf("line %d: %s", p.line, fmt.Sprintf(format, args...))
}

func (p *player) play(step exchanges.Step) {
	switch step.Kind {
	case exchanges.RPC:
		p.rpc(step)
	case exchanges.HTTP:
		p.http(step)
	case exchanges.Event:
		p.event(step)
	case exchanges.Sleep:
		time.Sleep(time.Duration(step.Ms) * time.Millisecond)
	case exchanges.Wait:
		p.await(step, fmt.Sprint(step.Instances), func() string {
			statuses := map[int][]realis.Status{}
			for _, task := range p.tasks(step.Job) {
				statuses[task.Instance] = append(statuses[task.Instance], task.Status)
			}
			return fmt.Sprint(statuses)
		})
	case exchanges.WaitUpdate:
		p.await(step, step.UpdateStatus, func() string {
			r := p.call("getJobUpdateSummaries", &aurora.ReadOnlySchedulerGetJobUpdateSummariesArgs{JobUpdateQuery: &aurora.JobUpdateQuery{Key: p.updates[step.Update]}})
			return r.Result_.GetJobUpdateSummariesResult_.UpdateSummaries[0].State.Status.String()
		})
	case exchanges.WaitHost:
		p.await(step, step.Mode, func() string {
			r := p.call("maintenanceStatus", &aurora.AuroraAdminMaintenanceStatusArgs{Hosts: &aurora.Hosts{HostNames: []string{step.Host}}})
			return r.Result_.MaintenanceStatusResult_.Statuses[0].Mode.String()
		})
	default:
		p.fail("unknown step %s", step.Kind)
	}
}

// await allows the time that Aurora took, and what a random flapping penalty can add.
func (p *player) await(step exchanges.Step, want string, observe func() string) {
	deadline := time.Now().Add(2*time.Duration(step.TookMs)*time.Millisecond + time.Second)
	for got := observe(); got != want; got = observe() {
		if time.Now().After(deadline) {
			p.fail("%s: got %s, want %s", step.Kind, got, want)
		}
		time.Sleep(25 * time.Millisecond)
	}
}

// tasks returns a job's tasks by instance, oldest first.
func (p *player) tasks(job string) []realis.Task {
	return must(p.client.TasksWithConfigs(p.Context(), must(realis.ParseJobKey(job)).Query()))
}

func (p *player) taskIDs(job string, instance int32) (ids []string) {
	for _, task := range p.tasks(job) {
		if task.Instance == int(instance) {
			ids = append(ids, task.ID)
		}
	}
	return ids
}

func (p *player) event(step exchanges.Step) {
	holds := map[string]func() func(){"holdKills": p.scheduler.HoldKills, "holdLaunches": p.scheduler.DropLaunches, "holdOffers": p.scheduler.HoldOffers}
	stages := map[string]local.Stage{"leaderCrashes": local.LeaderDead, "leaderNodesExpire": local.NoLeader, "standbyLeads": local.Leading}
	stage, isStage := stages[step.Event]
	switch {
	case isStage:
		check(p, p.scheduler.SetStage(stage))
		p.standby = p.scheduler.URL() // which now plays the standby that takes over
		p.web.CloseIdleConnections()
	case step.Event == "status":
		p.report(step)
	case step.On:
		p.releases[step.Event] = holds[step.Event]()
	default:
		p.releases[step.Event]()
	}
}

// report translates a Mesos status as Aurora does.
func (p *player) report(step exchanges.Step) {
	ids := p.taskIDs(step.Job, step.Instance)
	id := ids[len(ids)-1]
	if step.Nth != nil {
		id = ids[*step.Nth]
	}
	status := strings.NewReplacer("TASK_ERROR", "LOST", "TASK_UNREACHABLE", "PARTITIONED", "TASK_", "").Replace(step.State)
	message := step.Message
	if limit, exceeded := strings.CutPrefix(step.Reason, "REASON_CONTAINER_LIMITATION_"); exceeded && message == "" {
		message = "Task used more " + strings.ToLower(limit) + " than requested."
	}
	// Some recorded statuses are there to be ignored, which the steps after them check.
	if err := p.scheduler.SetTaskStatus(id, realis.Status(status), message); err != nil && !strings.Contains(err.Error(), "cannot become") {
		p.fail("%v", err)
	}
}

func (p *player) send(verb, url string, headers map[string]string, body []byte) (*http.Response, []byte) {
	request := must(http.NewRequestWithContext(p.Context(), verb, url, bytes.NewReader(body)))
	for name, value := range headers {
		request.Header.Set(name, value)
	}
	response, err := p.web.Do(request)
	if err != nil {
		p.fail("%v", err)
	}
	defer func() { check(p, response.Body.Close()) }()
	return response, must(io.ReadAll(response.Body))
}

func (p *player) post(contentType string, body []byte) []byte {
	_, reply := p.send(http.MethodPost, p.scheduler.URL()+"/api", map[string]string{"Content-Type": contentType, "Accept": contentType}, body) //nolint:bodyclose // send closes it
	return reply
}

func (p *player) call(method string, args encodable) *aurora.Response {
	return decodeResponse(p.T, p.post(jsonType, encodeCall(method, args)))
}

func (p *player) rpc(step exchanges.Step) {
	request := []byte(step.Request)
	for recorded, id := range step.IDs {
		switch {
		case id.Update != nil:
			request = bytes.ReplaceAll(request, []byte(recorded), []byte(p.updates[*id.Update].ID))
		case id.Backup == nil:
			request = bytes.ReplaceAll(request, []byte(recorded), []byte(p.taskIDs(id.Job, id.Instance)[id.Nth]))
		}
	}
	reply := p.post(jsonType, request)
	response := decodeResponse(p.T, reply)
	if slices.Contains(leftOut, step.Method) {
		p.refusedByName(step.Method, reply)
		return
	}
	if step.Method == "startJobUpdate" && response.ResponseCode == aurora.ResponseCode_OK && response.Result_ != nil {
		p.updates = append(p.updates, response.Result_.StartJobUpdateResult_.Key)
	}
	if response.ResponseCode.String() != step.Code {
		p.fail("%s (%s): got %s, want %s", step.Method, step.Note, reply, step.Code)
	}
	if step.Compare == "code" {
		return
	}
	p.compare(step, parseReply(p.T, step.Reply), parseReply(p.T, reply))
	if step.BinaryRequest != nil {
		p.compare(step, parseReply(p.T, step.BinaryReply), parseReply(p.T, p.post(binaryType, step.BinaryRequest)))
	}
}

func (p *player) refusedByName(method string, reply []byte) {
	r := decodeResponse(p.T, reply)
	if r.ResponseCode != aurora.ResponseCode_INVALID_REQUEST || !strings.Contains(r.Details[0].GetMessage(), method) {
		p.fail("%s is not refused by name: %s", method, reply)
	}
}

func (p *player) compare(step exchanges.Step, want, got []string) {
	if step.Compare == "count" {
		want, got = []string{fmt.Sprint(len(want))}, []string{fmt.Sprint(len(got))}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		p.fail("%s%s (%s) (-Aurora +local):\n%s", step.Method, step.Path, step.Note, diff)
	}
}

func (p *player) http(step exchanges.Step) {
	base := p.scheduler.URL()
	if step.Server == "standby" {
		if p.standby == "" {
			p.standby = must(p.scheduler.AddStandby())
		}
		base = p.standby
	}
	response, body := p.send(step.Verb, base+step.Path, step.Headers, step.Body) //nolint:bodyclose // send closes it
	if response.StatusCode != step.Status {
		p.fail("%s: got HTTP %d %s, want %d", step.Note, response.StatusCode, body, step.Status)
	}
	if location := response.Header.Get("Location"); step.ReplyHeaders["Location"] != "" && (!strings.HasSuffix(location, step.Path) || strings.HasPrefix(location, base)) {
		p.fail("%s: redirected to %s", step.Note, location)
	}
	headers := []string{"WWW-Authenticate", "Content-Encoding"}
	if step.Status == http.StatusOK {
		headers = append(headers, "Content-Type")
	}
	for _, name := range headers {
		if got, want := response.Header.Get(name), step.ReplyHeaders[name]; got != want {
			p.fail("%s: %s is %q, want %q", step.Note, name, got, want)
		}
	}
	switch {
	case step.Status != http.StatusOK || step.ReplyOmitted != "":
	case bytes.Contains(step.Body, []byte(`"listBackups"`)):
		p.refusedByName("listBackups", body)
	case step.Path == "/api":
		p.compare(step, parseReply(p.T, step.ReplyBody), parseReply(p.T, body))
	case step.Path == "/offers":
		// Where tasks go is arbitrary, so only the shape is the same.
		p.compare(step, slices.Sorted(maps.Keys(jsonPaths(p.T, step.ReplyBody))), slices.Sorted(maps.Keys(jsonPaths(p.T, body))))
	case step.ReplyHeaders["Content-Type"] == "application/json":
		if diff := cmp.Diff(jsonPaths(p.T, step.ReplyBody), jsonPaths(p.T, body)); diff != "" {
			p.fail("%s (-Aurora +local):\n%s", step.Path, diff)
		}
	case !bytes.HasPrefix(step.ReplyBody, body) || len(body) == 0:
		p.fail("%s: got %q, want the start of %q", step.Path, body, step.ReplyBody)
	}
}
