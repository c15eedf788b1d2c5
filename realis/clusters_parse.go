package realis

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/internal/textfile"
)

func parseClusters(data []byte) (map[string]ClusterEntry, error) {
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, err
	}
	text = remove(trailingCommas, remove(comments, text))
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("the file is empty; with no clusters, it must hold []")
	}
	var entries []struct {
		ClusterEntry
		ZKPort json.Number `json:"zk_port"` // which may be quoted
	}
	if err := json.Unmarshal([]byte(text), &entries); err != nil {
		return nil, locateJSONError(text, err)
	}
	clusters := map[string]ClusterEntry{}
	for i, e := range entries {
		port, portErr := strconv.ParseUint(cmp.Or(e.ZKPort.String(), "0"), 10, 16)
		_, taken := clusters[e.Name]
		switch {
		case e.Name == "":
			return nil, fmt.Errorf("entry %d has no name", i+1)
		case taken:
			return nil, fmt.Errorf("two entries are named %q", e.Name)
		case portErr != nil:
			return nil, fmt.Errorf("cluster %q: zk_port %s is not a port", e.Name, e.ZKPort)
		}
		e.ClusterEntry.ZKPort = int(port)
		clusters[e.Name] = e.ClusterEntry
	}
	return clusters, nil
}

func locateJSONError(text string, err error) error {
	lineAt := func(offset int64) int { return 1 + strings.Count(text[:max(0, offset-1)], "\n") }
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d: %w", lineAt(syntax.Offset), err)
	}
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case !ok:
		return err
	case mismatch.Field == "":
		return fmt.Errorf("line %d: the file must be a list of objects", lineAt(mismatch.Offset))
	}
	field := strings.TrimPrefix(mismatch.Field, "ClusterEntry.")
	return fmt.Errorf("line %d: %s must not be a JSON %s", lineAt(mismatch.Offset), field, mismatch.Value)
}

// The example in Aurora's own manual has a trailing comma. Each pattern also
// matches strings, so that it finds nothing inside one. Its groups are what stays.
const jsonString = `("(?:\\.|[^"\\])*")`

var (
	comments       = regexp.MustCompile(jsonString + `|(?:#|//).*`)
	trailingCommas = regexp.MustCompile(jsonString + `|,(\s*[\]}])`)
)

func remove(pattern *regexp.Regexp, text string) string {
	return pattern.ReplaceAllString(text, "$1$2")
}
