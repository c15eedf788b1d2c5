package realis_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/apache/thrift/lib/go/thrift"
	"go.uber.org/goleak"

	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/realis/aurora"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	testKey       = realis.JobKey{Role: "www", Environment: "test", Name: "job"}
	testUpdateKey = realis.UpdateKey{Job: testKey, ID: "u1"}
)

func testJob() realis.Job {
	return realis.Job{Key: testKey, Instances: 2, Task: realis.TaskConfig{
		Resources: realis.Resources{CPU: 0.5, RAMMB: 64, DiskMB: 64},
		Executor:  realis.Executor{Data: "{}"},
	}}
}

func testUpdate() realis.Update {
	job := testJob()
	job.Task.Service = true
	return realis.Update{Job: job}
}

// must returns the value of a call that has to succeed.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// second returns only the error of a call.
func second[T any](_ T, err error) error { return err }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var errRefused = errors.New("a refusal")

// wantKind checks that err is of one kind of failure and of no other, and has the given causes.
func wantKind(t testing.TB, err, kind error, causes ...error) {
	t.Helper()
	var got []error
	for _, k := range []error{realis.ErrInvalid, realis.ErrUnavailable, realis.ErrOutcomeUnknown} {
		if errors.Is(err, k) {
			got = append(got, k)
		}
	}
	if _, ok := errors.AsType[*realis.SchedulerError](err); ok {
		got = append(got, errRefused)
	}
	if !slices.Equal(got, []error{kind}) {
		t.Fatalf("the error is of the kinds %q, want only %q: %v", got, kind, err)
	}
	wantIs(t, err, causes...)
}

func wantIs(t testing.TB, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("got the error %v, want one that is %q", err, target)
		}
	}
}

// A network joins real HTTP clients and servers by in-memory connections, so
// that they run on fake time and reach nothing else.
type network struct {
	t         testing.TB
	mu        sync.Mutex
	listeners map[string]*pipeListener
}

func newNetwork(t testing.TB) *network { return &network{t: t, listeners: map[string]*pipeListener{}} }

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

// serve answers at host:port until the test ends or stop is called.
func (n *network) serve(address string, handler http.Handler) (stop func()) {
	l := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	n.mu.Lock()
	n.listeners[address] = l
	n.mu.Unlock()
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.Serve(l) }()
	stop = func() { _, _ = server.Close(), l.Close() }
	n.t.Cleanup(stop)
	return stop
}

func (n *network) dial(ctx context.Context, _, address string) (net.Conn, error) {
	n.mu.Lock()
	l := n.listeners[address]
	n.mu.Unlock()
	if l != nil {
		client, server := net.Pipe()
		select {
		case l.conns <- server:
			return client, nil
		case <-l.closed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, &net.OpError{Op: "dial", Net: "tcp", Err: errors.New("connection refused")}
}

// client connects to a:8081 unless the configuration names a cluster.
func (n *network) client(config realis.Config) *realis.Client {
	if config.Cluster == "" && config.Entry == nil {
		config.Cluster = "a"
	}
	config.Dial = n.dial
	return newClient(n.t, config)
}

func newClient(t testing.TB, config realis.Config) *realis.Client {
	t.Helper()
	client, err := realis.New(config)
	check(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// clientOf returns a client whose one scheduler is the handler.
func clientOf(t testing.TB, handler http.Handler, config realis.Config) *realis.Client {
	n := newNetwork(t)
	n.serve("a:8081", handler)
	return n.client(config)
}

func protocolOn(body []byte) (thrift.TProtocol, *thrift.TMemoryBuffer) {
	buffer := &thrift.TMemoryBuffer{Buffer: bytes.NewBuffer(slices.Clip(body))}
	if len(body) > 0 && body[0] == '[' {
		return thrift.NewTJSONProtocol(buffer), buffer
	}
	return thrift.NewTBinaryProtocolConf(buffer, nil), buffer
}

// An rpc is a request as a scheduler receives it.
type rpc struct {
	method string
	body   []byte
	header http.Header
}

func readRPC(r *http.Request) rpc {
	body, _ := io.ReadAll(r.Body)
	p, _ := protocolOn(body)
	method, _, _, _ := p.ReadMessageBegin(context.Background())
	return rpc{method, body, r.Header.Clone()}
}

// decode reads the struct of a Thrift message.
func decode[T any, P interface {
	*T
	thrift.TStruct
}](message []byte) *T {
	p, _ := protocolOn(message)
	_, _, _, err := p.ReadMessageBegin(context.Background())
	var v T
	return must(&v, errors.Join(err, P(&v).Read(context.Background(), p)))
}

// encode returns a binary Thrift message.
func encode(method string, kind thrift.TMessageType, body thrift.TStruct) []byte {
	ctx := context.Background()
	p, buffer := protocolOn(nil)
	err := errors.Join(p.WriteMessageBegin(ctx, method, kind, 1), body.Write(ctx, p), p.WriteMessageEnd(ctx), p.Flush(ctx))
	return must(buffer.Bytes(), err)
}

func encodeReply(method string, response *aurora.Response) []byte {
	return encode(method, thrift.REPLY, &aurora.ReadOnlySchedulerGetJobsResult{Success: response})
}

func coded(code aurora.ResponseCode, messages ...string) *aurora.Response {
	response := &aurora.Response{ResponseCode: code}
	for _, m := range messages {
		response.Details = append(response.Details, &aurora.ResponseDetail{Message: &m})
	}
	return response
}

func result(r aurora.Result_) *aurora.Response {
	return &aurora.Response{ResponseCode: aurora.ResponseCode_OK, Result_: &r}
}

func tasksResult(tasks ...*aurora.ScheduledTask) *aurora.Response {
	return result(aurora.Result_{ScheduleStatusResult_: &aurora.ScheduleStatusResult_{Tasks: tasks}})
}

func updatesResult(updates ...*aurora.JobUpdateSummary) *aurora.Response {
	return result(aurora.Result_{GetJobUpdateSummariesResult_: &aurora.GetJobUpdateSummariesResult_{UpdateSummaries: updates}})
}

func wireKey(k realis.JobKey) *aurora.JobKey {
	return &aurora.JobKey{Role: k.Role, Environment: k.Environment, Name: k.Name}
}

func wireSummary(status aurora.JobUpdateStatus) *aurora.JobUpdateSummary {
	return &aurora.JobUpdateSummary{
		Key:   &aurora.JobUpdateKey{Job: wireKey(testKey), ID: testUpdateKey.ID},
		State: &aurora.JobUpdateState{Status: status},
	}
}

// wireTask returns a batch task of the test job that has been through the given states.
func wireTask(id string, instance int32, statuses ...aurora.ScheduleStatus) *aurora.ScheduledTask {
	task := &aurora.ScheduledTask{AssignedTask: &aurora.AssignedTask{TaskId: id, InstanceId: instance, Task: must(testJob().Thrift()).TaskConfig}}
	for i, s := range statuses {
		task.Status = s
		task.TaskEvents = append(task.TaskEvents, &aurora.TaskEvent{Timestamp: int64(1000 + i), Status: s})
	}
	return task
}

// success is the least that a scheduler says when a method succeeds.
func success(method string) *aurora.Response {
	statuses := []*aurora.HostStatus{{Host: hosts[0], Mode: aurora.MaintenanceMode_NONE}}
	results := map[string]aurora.Result_{
		"getRoleSummary":         {RoleSummaryResult_: &aurora.RoleSummaryResult_{}},
		"getJobSummary":          {JobSummaryResult_: &aurora.JobSummaryResult_{}},
		"getTasksStatus":         {ScheduleStatusResult_: &aurora.ScheduleStatusResult_{}},
		"getTasksWithoutConfigs": {ScheduleStatusResult_: &aurora.ScheduleStatusResult_{}},
		"getPendingReason":       {GetPendingReasonResult_: &aurora.GetPendingReasonResult_{}},
		"getConfigSummary":       {ConfigSummaryResult_: &aurora.ConfigSummaryResult_{Summary: &aurora.ConfigSummary{}}},
		"getJobs":                {GetJobsResult_: &aurora.GetJobsResult_{}},
		"getQuota":               {GetQuotaResult_: &aurora.GetQuotaResult_{Quota: &aurora.ResourceAggregate{}}},
		"populateJobConfig":      {PopulateJobResult_: &aurora.PopulateJobResult_{TaskConfig: &aurora.TaskConfig{}}},
		"getJobUpdateSummaries":  {GetJobUpdateSummariesResult_: &aurora.GetJobUpdateSummariesResult_{}},
		"getJobUpdateDetails":    {GetJobUpdateDetailsResult_: &aurora.GetJobUpdateDetailsResult_{}},
		"getJobUpdateDiff":       {GetJobUpdateDiffResult_: &aurora.GetJobUpdateDiffResult_{}},
		"getTierConfigs":         {GetTierConfigResult_: &aurora.GetTierConfigResult_{}},
		"listBackups":            {ListBackupsResult_: &aurora.ListBackupsResult_{}},
		"queryRecovery":          {QueryRecoveryResult_: &aurora.QueryRecoveryResult_{}},
		"maintenanceStatus":      {MaintenanceStatusResult_: &aurora.MaintenanceStatusResult_{}},
		"startMaintenance":       {StartMaintenanceResult_: &aurora.StartMaintenanceResult_{Statuses: statuses}},
		"drainHosts":             {DrainHostsResult_: &aurora.DrainHostsResult_{Statuses: statuses}},
		"slaDrainHosts":          {DrainHostsResult_: &aurora.DrainHostsResult_{Statuses: statuses}},
		"endMaintenance":         {EndMaintenanceResult_: &aurora.EndMaintenanceResult_{Statuses: statuses}},
		"pulseJobUpdate":         {PulseJobUpdateResult_: &aurora.PulseJobUpdateResult_{Status: aurora.JobUpdatePulseStatus_OK}},
		"startJobUpdate":         {StartJobUpdateResult_: &aurora.StartJobUpdateResult_{Key: wireSummary(0).Key}},
	}
	if r, ok := results[method]; ok {
		return result(r)
	}
	return coded(aurora.ResponseCode_OK)
}

// A stub is a scheduler that records its calls. Where answer is nil or returns nil, they succeed.
type stub struct {
	answer func(rpc) *aurora.Response

	mu    sync.Mutex
	calls []rpc
}

func (s *stub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = w.Write(s.apply(readRPC(r)))
}

func (s *stub) apply(call rpc) (reply []byte) {
	s.mu.Lock()
	s.calls = append(s.calls, call)
	s.mu.Unlock()
	if s.answer != nil {
		if response := s.answer(call); response != nil {
			return encodeReply(call.method, response)
		}
	}
	return encodeReply(call.method, success(call.method))
}

// received returns the calls of the given methods, or of all.
func (s *stub) received(methods ...string) []rpc {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.calls), func(c rpc) bool { return methods != nil && !slices.Contains(methods, c.method) })
}

// page answers every request with an HTTP status and a body.
func page(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

var noLeader = page(http.StatusServiceUnavailable, "<html><h2>No Leader Found</h2></html>")

func redirectTo(location string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", location)
		page(http.StatusTemporaryRedirect, "")(w, r)
	}
}
