package realis_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/apache/thrift/lib/go/thrift"
	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/substorm-dev/substorm/internal/testkit/exchanges"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/realis/aurora"
)

// unsayable lists the recorded requests that the scheduler accepts and that the
// plain API cannot or will not send, by scenario and line.
var unsayable = map[string]string{
	"config-rewrite:2":     "Thermos with no data",
	"config-rewrite:10":    "a metadata key with two values",
	"kill:12":              "an empty message, which the client leaves out",
	"maintenance:18":       "no hosts",
	"query-filters:11":     "an empty filter",
	"query-filters:12":     "an empty filter",
	"query-filters:13":     "an empty filter",
	"query-filters:14":     "an empty filter",
	"query-filters:15":     "an empty filter",
	"query-filters:16":     "an empty role",
	"query-filters:17":     "an empty environment",
	"query-filters:18":     "an empty job name",
	"rerun-by-other-key:6": "a job whose task has another key",
	"summaries:18":         "an empty role",
	"summaries:19":         "an empty role",
	"update-refusals:11":   "no instances",
	"update-rolling:11":    "the deprecated key argument",
	"update-rolling:15":    "an empty filter",
	"update-rolling:16":    "an empty role",
	"update-rolling:17":    "an empty user",
}

// TestRecordedExchanges makes the call that each recorded request stands for. The
// client must send an equivalent request and read the recorded reply. It may
// instead refuse, or be unable to say, what the scheduler refused too.
func TestRecordedExchanges(t *testing.T) {
	slow.Test(t)
	replayed, excused := map[string]int{}, 0
	for _, scenario := range exchanges.All() {
		for _, step := range scenario.Steps {
			if step.Kind != exchanges.RPC || step.Method == "pruneTasks" { // which is never sent as recorded
				continue
			}
			where := fmt.Sprintf("%s:%d", scenario.Name, step.Line)
			t.Run(where, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					difference := replay(t, step, realis.ProtocolJSON, step.Request, step.Reply)
					if step.BinaryRequest != nil {
						difference += replay(t, step, realis.ProtocolBinary, step.BinaryRequest, step.BinaryReply)
					}
					_, listed := unsayable[where]
					switch {
					case difference == "" && !listed:
						replayed[step.Method]++
					case difference != "" && (listed || step.Code != "OK"):
						excused++
					case listed:
						t.Error("it is listed as unsayable, yet was said")
					default:
						t.Errorf("%s (%s): %s", step.Method, step.Note, difference)
					}
				})
			})
		}
	}
	total := 0
	for method := range methods {
		total += replayed[method]
		if replayed[method] == 0 && method != "pruneTasks" && method != "slaDrainHosts" { // the latter is not recorded
			t.Errorf("no exchange of %s was replayed", method)
		}
	}
	t.Logf("%d exchanges replayed, %d refused by the client or unsayable", total, excused)
}

// replay returns how the client's request differs from the recorded one, if it does.
func replay(t *testing.T, step exchanges.Step, protocol realis.Protocol, request, reply []byte) (difference string) {
	var sent []rpc
	c := clientOf(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		call := readRPC(r)
		if call.method != step.Method {
			page(http.StatusNotFound, "")(w, r)
			return
		}
		sent = append(sent, call)
		_, _ = w.Write(reply)
	}), realis.Config{Protocol: protocol, RetryFor: -1})

	response := decode[aurora.ReadOnlySchedulerGetJobsResult](reply).Success
	got, want, err := callAsRecorded(t.Context(), c, step.Method, request, response)
	if len(sent) == 0 {
		return fmt.Sprint("nothing was sent: ", err)
	}
	if a, b := meaning(request), meaning(sent[0].body); a != b {
		return fmt.Sprintf("\nrecorded %s\n    sent %s", a, b)
	}
	mediaType := "application/vnd.apache.thrift." + string(protocol)
	if h := sent[0].header; len(sent) != 1 || h.Get("Content-Type") != mediaType || h.Get("Accept") != mediaType || sent[0].body[0] != request[0] {
		t.Errorf("sent %d requests, the first with %v", len(sent), h)
	}

	if step.Code == "OK" {
		check(t, err)
		if diff := gocmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.SortSlices(strings.Compare)); diff != "" {
			t.Errorf("the result (-recorded +read):\n%s", diff)
		}
		return ""
	}
	answer, _ := errors.AsType[*realis.SchedulerError](err)
	if failure, ok := errors.AsType[*realis.CallError](err); ok {
		answer = failure.Reply
	}
	details := slices.DeleteFunc(slices.Clone(step.Details), func(s string) bool { return s == "" })
	if answer == nil || string(answer.Code) != step.Code || !slices.Equal(answer.Messages, details) {
		t.Errorf("got %v, want %s %q", err, step.Code, details)
	}
	return ""
}

// meaning prints a call so that equivalent ones are equal. It sorts sets and
// drops zero fields, which Java reads as it does absent ones.
func meaning(message []byte) string {
	ctx := context.Background()
	p, _ := protocolOn(message)
	method, _, _, err := p.ReadMessageBegin(ctx)
	if method = must(method, err); method == "startJobUpdate" || method == "getJobUpdateDiff" {
		args := decode[aurora.AuroraSchedulerManagerStartJobUpdateArgs](message)
		r := cmp.Or(args.Request, &aurora.JobUpdateRequest{})
		r.Metadata = slices.DeleteFunc(r.Metadata, func(m *aurora.Metadata) bool { return m.Key == "substorm.request" })
		// The scheduler turns the older two fields into a strategy, and then reads only that.
		if s := r.Settings; s != nil {
			if s.UpdateStrategy == nil && s.WaitForBatchCompletion {
				s.UpdateStrategy = &aurora.JobUpdateStrategy{BatchStrategy: &aurora.BatchJobUpdateStrategy{GroupSize: s.UpdateGroupSize}}
			} else if s.UpdateStrategy == nil {
				s.UpdateStrategy = &aurora.JobUpdateStrategy{QueueStrategy: &aurora.QueueJobUpdateStrategy{GroupSize: s.UpdateGroupSize}}
			}
			s.UpdateGroupSize, s.WaitForBatchCompletion = 0, false
		}
		return method + structMeaning(args)
	}
	return method + valueMeaning(ctx, p, thrift.STRUCT)
}

func structMeaning(s thrift.TStruct) string { return meaning(encode("", thrift.CALL, s)) }

func valueMeaning(ctx context.Context, p thrift.TProtocol, kind thrift.TType) string {
	var parts []string
	var err error
	switch kind {
	case thrift.BOOL:
		return fmt.Sprint(must(p.ReadBool(ctx)))
	case thrift.I32:
		return fmt.Sprint(must(p.ReadI32(ctx)))
	case thrift.I64:
		return fmt.Sprint(must(p.ReadI64(ctx)))
	case thrift.DOUBLE:
		return fmt.Sprint(must(p.ReadDouble(ctx)))
	case thrift.STRING:
		return fmt.Sprintf("%q", must(p.ReadString(ctx)))
	case thrift.STRUCT:
		must(p.ReadStructBegin(ctx))
		for {
			_, field, id, err := p.ReadFieldBegin(ctx)
			if must(field, err) == thrift.STOP {
				break
			}
			if v := must(valueMeaning(ctx, p, field), p.ReadFieldEnd(ctx)); !slices.Contains([]string{"0", "false", "{}"}, v) {
				parts = append(parts, fmt.Sprint(id, ":", v))
			}
		}
		err = p.ReadStructEnd(ctx)
	case thrift.MAP:
		key, value, size, beginErr := p.ReadMapBegin(ctx)
		for range size {
			parts = append(parts, valueMeaning(ctx, p, key)+"="+valueMeaning(ctx, p, value))
		}
		err = errors.Join(beginErr, p.ReadMapEnd(ctx))
	default: // a list or a set, which both protocols frame alike
		element, size, beginErr := p.ReadListBegin(ctx)
		for range size {
			parts = append(parts, valueMeaning(ctx, p, element))
		}
		err = errors.Join(beginErr, p.ReadListEnd(ctx))
	}
	if kind != thrift.LIST {
		slices.Sort(parts)
		parts = slices.Compact(parts)
	}
	return must("{"+strings.Join(parts, " ")+"}", err)
}
