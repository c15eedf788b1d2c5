package local_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/thrift/lib/go/thrift"

	"github.com/substorm-dev/substorm/internal/testkit/exchanges"
)

// This file turns replies into lines that can be compared. It reads them by
// Aurora's own schema rather than into generated structs, so that a field that
// is absent differs from one that is empty.

type schemaField struct {
	ID         int16
	Name, Type string
}

type schemaFile struct {
	Structs, Unions map[string][]schemaField
	Services        map[string]struct{ Methods map[string]json.RawMessage }
}

var schema = sync.OnceValue(func() (s schemaFile) {
	if err := json.Unmarshal(exchanges.Schema(), &s); err != nil {
		panic(err)
	}
	s.Structs["reply"] = []schemaField{{0, "success", "Response"}, {1, "exception", "string"}, {2, "exceptionType", "i32"}}
	return s
})

// arbitrary fields must be present when they were, but may have any value.
var arbitrary = []string{"timestamp", "timestampMs", "createdTimestampMs", "lastModifiedTimestampMs", "nextCronRunMs",
	"scheduler", "slaveHost", "slaveId", "clusterName", "penaltyMs"}

var (
	generated = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|penalized for \d+ ms`)
	// Aurora's messages that print Java objects or exceptions are compared only up to that point.
	javaText = regexp.MustCompile(`^(Quota:|Negative values in:|Subject \w+ is not permitted to|Subject \w+ lacks permission|Invalid job key format:).*` +
		`|^(?:Cannot invoke|unknown enum value or union member).*`)
)

func stable(text string) string {
	return javaText.ReplaceAllString(generated.ReplaceAllString(text, "*"), "$1")
}

func protocolFor(body []byte) thrift.TProtocol {
	if bytes.HasPrefix(body, []byte{0x1f, 0x8b}) {
		body = must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(body)))))
	}
	buffer := &thrift.TMemoryBuffer{Buffer: bytes.NewBuffer(body)}
	if bytes.HasPrefix(body, []byte("[")) {
		return thrift.NewTJSONProtocol(buffer)
	}
	return thrift.NewTBinaryProtocolConf(buffer, nil)
}

type replyParser struct {
	*testing.T
	ctx context.Context
	in  thrift.TProtocol
}

func parseReply(t *testing.T, body []byte) []string {
	p := replyParser{t, t.Context(), protocolFor(body)}
	method, kind, seq, err := p.in.ReadMessageBegin(p.ctx)
	check(t, err)
	return append(p.value("", "reply", thrift.STRUCT), fmt.Sprint(method, kind, seq))
}

// value returns one line for each scalar in a value.
func (p replyParser) value(name, typeName string, kind thrift.TType) []string {
	var text string
	switch kind {
	case thrift.STRUCT:
		return p.fields(name, slices.Concat(schema().Structs[typeName], schema().Unions[typeName]))
	case thrift.LIST, thrift.SET:
		return p.items(name, typeName, kind)
	case thrift.MAP:
		return p.entries(name)
	case thrift.STRING:
		text = stable(must(p.in.ReadString(p.ctx)))
	case thrift.BOOL:
		text = fmt.Sprint(must(p.in.ReadBool(p.ctx)))
	case thrift.I32:
		text = fmt.Sprint(must(p.in.ReadI32(p.ctx)))
	case thrift.I64:
		text = fmt.Sprint(must(p.in.ReadI64(p.ctx)))
	default:
		text = fmt.Sprint(must(p.in.ReadDouble(p.ctx)))
	}
	if slices.Contains(arbitrary, name) || name == "port" {
		text = "*"
	}
	if name == "message" && text == "" {
		return nil // an exception's message, if it has one, is Java's
	}
	return []string{fmt.Sprintf("%s %v %s", name, kind, text)}
}

func (p replyParser) fields(name string, fields []schemaField) []string {
	must(p.in.ReadStructBegin(p.ctx))
	lines := []string{name + " {"}
	for {
		_, kind, id, err := p.in.ReadFieldBegin(p.ctx)
		check(p, err)
		if kind == thrift.STOP {
			check(p, p.in.ReadStructEnd(p.ctx))
			return append(lines, "}")
		}
		f := fields[slices.IndexFunc(fields, func(f schemaField) bool { return f.ID == id })]
		lines = append(lines, p.value(f.Name, f.Type, kind)...)
		check(p, p.in.ReadFieldEnd(p.ctx))
	}
}

func (p replyParser) items(name, typeName string, kind thrift.TType) []string {
	elem, n, err := p.in.ReadListBegin(p.ctx)
	check(p, err)
	items := make([][]string, n)
	for i := range items {
		items[i] = p.value("-", strings.TrimSuffix(typeName[strings.Index(typeName, "<")+1:], ">"), elem)
	}
	check(p, p.in.ReadListEnd(p.ctx))
	if kind == thrift.SET || name == "tasks" || name == "instanceEvents" {
		slices.SortFunc(items, slices.Compare)
	}
	return append([]string{fmt.Sprintf("%s %v of %d %v", name, kind, n, elem)}, slices.Concat(items...)...)
}

func (p replyParser) entries(name string) []string {
	key, elem, n, err := p.in.ReadMapBegin(p.ctx)
	check(p, err)
	lines := []string{fmt.Sprintf("%s map of %v to %v", name, key, elem)}
	for range n {
		valueName := map[bool]string{true: "port"}[name == "assignedPorts"]
		lines = append(lines, fmt.Sprint(p.value(name, "", key), p.value(valueName, "", elem)))
	}
	check(p, p.in.ReadMapEnd(p.ctx))
	slices.Sort(lines)
	return lines
}

// jsonPaths flattens ordinary JSON to the sorted values under each path, with no regard to places in arrays.
func jsonPaths(t *testing.T, body []byte) map[string][]string {
	paths := map[string][]string{}
	var walk func(path, name string, raw json.RawMessage)
	walk = func(path, name string, raw json.RawMessage) {
		var object map[string]json.RawMessage
		var array []json.RawMessage
		switch {
		case slices.Contains(arbitrary, name):
			paths[path] = append(paths[path], "*")
		case json.Unmarshal(raw, &object) == nil && len(object) > 0:
			for key, member := range object {
				walk(path+"."+key, key, member)
			}
		case json.Unmarshal(raw, &array) == nil && len(array) > 0:
			for _, item := range array {
				walk(path+"[]", name, item)
			}
		case json.Valid(raw):
			paths[path] = append(paths[path], stable(string(raw)))
			slices.Sort(paths[path])
		default:
			t.Fatalf("not JSON: %s", raw)
		}
	}
	walk("", "", body)
	return paths
}
