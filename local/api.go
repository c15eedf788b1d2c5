package local

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/apache/thrift/lib/go/thrift"

	"github.com/substorm-dev/substorm/internal/embedded"
	"github.com/substorm-dev/substorm/internal/owner"
	"github.com/substorm-dev/substorm/local/internal/cluster"
	"github.com/substorm-dev/substorm/local/internal/wire"
	"github.com/substorm-dev/substorm/realis/aurora"
)

const (
	binaryType = "application/vnd.apache.thrift.binary"
	jsonType   = "application/vnd.apache.thrift.json"

	maxRequestBytes = 64 * mebibyte
)

var requestProtocols = map[string]wire.Protocol{
	binaryType:                  wire.Binary,
	jsonType:                    wire.JSON,
	jsonType + ";charset=utf-8": wire.JSON,
	"application/x-thrift":      wire.JSON,
	"application/json":          wire.JSON,
	"":                          wire.JSON,
}

// call is one request for a method.
type call struct {
	method
	name    string
	args    thrift.TStruct
	present []string // the arguments that were sent, by name
	user    *account
	cluster *cluster.Cluster
	// refusal, if set, is the answer whatever the arguments say.
	refusal *aurora.Response
}

// optional returns an argument, or nil if it was not sent.
func optional[T any](c *call, name string, value T) *T {
	if slices.Contains(c.present, name) {
		return &value
	}
	return nil
}

func (c *call) audit(message string) cluster.Audit {
	return cluster.Audit{User: c.user.name, Message: optional(c, "message", message)}
}

func (c *call) withoutData() bool { return c.name == "getTasksWithoutConfigs" }

// serveThrift answers /api. ready is false on a scheduler that has not loaded its state.
func (s *Scheduler) serveThrift(w http.ResponseWriter, r *http.Request, ready bool) {
	contentType := r.Header.Get("Content-Type")
	in, known := requestProtocols[strings.ToLower(strings.ReplaceAll(contentType, " ", ""))]
	if !known {
		writeText(w, http.StatusUnsupportedMediaType, "Unsupported Content-Type: "+contentType)
		return
	}
	out, replyType := wire.JSON, jsonType
	if r.Header.Get("Accept") == binaryType {
		out, replyType = wire.Binary, binaryType
	}
	c, body := s.receive(w, r)
	if c == nil {
		return
	}
	message, err := wire.Open(r.Context(), in, body)
	if err != nil {
		writeErrorPage(w, http.StatusInternalServerError, "The request is not Thrift: "+err.Error())
		return
	}
	if !c.choose(message.Method) {
		writeBody(w, r, replyType, wire.UnknownMethod(message, out))
		return
	}
	if c.present, err = message.Read(c.args); errors.Is(err, wire.ErrUnknownValue) {
		c.refusal = cluster.Answer(aurora.ResponseCode_ERROR, "%v", err)
	} else if err != nil {
		writeErrorPage(w, http.StatusInternalServerError, "The request is not Thrift: "+err.Error())
		return
	}
	if response := s.dispatch(w, c, ready); response != nil {
		reply := wire.Reply{Method: c.name, Seq: message.Seq, Response: response, WithoutData: c.withoutData()}
		stream(w, r, replyType, func(to io.Writer) error { return reply.Write(to, out) })
	}
}

// servePlain answers /apibeta/METHOD, which takes and gives ordinary JSON.
func (s *Scheduler) servePlain(w http.ResponseWriter, r *http.Request, name string, ready bool) {
	c, body := s.receive(w, r)
	if c == nil {
		return
	}
	refuse := func(status int, format string, args ...any) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = w.Write(wire.Plain(cluster.Answer(aurora.ResponseCode_ERROR, format, args...), false))
	}
	if len(bytes.TrimSpace(body)) == 0 {
		body = []byte("{}")
	}
	var err error
	switch {
	case r.Method != http.MethodPost:
		refuse(http.StatusMethodNotAllowed, "A call must be a POST.")
	case !c.choose(name):
		refuse(http.StatusNotFound, "Method %s does not exist.", strings.ToValidUTF8(name, "\uFFFD"))
	case c.access != read && s.asksForCredentials():
		writeErrorPage(w, http.StatusInternalServerError, "As on Aurora, /apibeta takes no writes while authentication is on. Use /api.")
	default:
		if c.present, err = wire.ReadPlain(body, c.args); errors.Is(err, wire.ErrUnion) {
			writeErrorPage(w, http.StatusInternalServerError, err.Error())
		} else if err != nil {
			refuse(http.StatusBadRequest, "Request must be valid JSON: %v", err)
		} else if response := s.dispatch(w, c, ready); response != nil {
			writeBody(w, r, "application/json", wire.Plain(response, c.withoutData()))
		}
	}
}

// receive checks a request's credentials and reads its body. If it returns no call, it has answered.
func (s *Scheduler) receive(w http.ResponseWriter, r *http.Request) (*call, []byte) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	user, valid := s.authenticate(r)
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case !valid:
		challenge(w)
	case tooLarge:
		writeErrorPage(w, http.StatusRequestEntityTooLarge, "The embedded scheduler takes no request over 64 MiB.")
	case err != nil:
		writeErrorPage(w, http.StatusInternalServerError, "The request was cut short.")
	default:
		return &call{user: user, cluster: s.cluster}, body
	}
	return nil, nil
}

func (c *call) choose(name string) (exists bool) {
	if c.method, exists = methods[name]; exists {
		c.name, c.args = name, c.newArgs()
	}
	return exists
}

func (c Config) serverInfo() *aurora.ServerInfo {
	if c.InMemory && c.Simulate {
		return &aurora.ServerInfo{ClusterName: owner.InMemoryClusterName}
	}
	if c.Open {
		return &aurora.ServerInfo{ClusterName: owner.ClusterName() + embedded.OpenSuffix}
	}
	return &aurora.ServerInfo{ClusterName: owner.ClusterName()}
}

// dispatch carries out a call. If it returns no response, it has answered.
func (s *Scheduler) dispatch(w http.ResponseWriter, c *call, ready bool) *aurora.Response {
	if c.access != read && c.user == nil {
		challenge(w)
		return nil
	}
	if denied := c.authorize(); denied != nil {
		return denied
	}
	response := c.refusal
	if !ready {
		response = cluster.Answer(aurora.ResponseCode_ERROR_TRANSIENT, "Storage is not READY")
	}
	if response == nil {
		if response = s.runWithFaults(c); response == nil {
			panic(http.ErrAbortHandler) // hangs up without a word
		}
	}
	s.logger.Debug("call", "method", c.name, "code", response.ResponseCode)
	if c.withoutData() && response.Result_ != nil && slices.ContainsFunc(response.Result_.ScheduleStatusResult_.Tasks, lacksExecutor) {
		writeErrorPage(w, http.StatusInternalServerError, "As on Aurora, getTasksWithoutConfigs fails on a task that has no executor.")
		return nil
	}
	response.ServerInfo = s.serverInfo
	return response
}

func lacksExecutor(t *aurora.ScheduledTask) bool { return t.AssignedTask.Task.ExecutorConfig == nil }
