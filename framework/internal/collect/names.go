package collect

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

func isQualified(s *store.Series) bool { return s.StandsFor != "" && s.StandsFor != s.Name }

// Find returns the Series that users know by a name, or nil. One such as val/acc is known
// as acc only if the task has reported neither acc itself nor another such, as train/acc.
func Find(r *store.Reading, name string) *store.Series {
	if found := candidates(r, name); len(found) == 1 {
		return found[0]
	}
	return nil
}

func candidates(r *store.Reading, name string) (found []*store.Series) {
	for i := range r.Series {
		switch s := &r.Series[i]; {
		case s.Name == name && !isQualified(s):
			return []*store.Series{s}
		case s.StandsFor == name:
			found = append(found, s)
		}
	}
	return found
}

// named returns a Reading's metrics as users know them, in order, and a note on each name that could mean several.
func named(r *store.Reading) (metrics []spec.Metric, notes []string) {
	names := make([]string, len(r.Series))
	for i := range r.Series {
		names[i] = cmp.Or(r.Series[i].StandsFor, r.Series[i].Name)
	}
	slices.Sort(names)
	metrics = make([]spec.Metric, 0, len(names))
	for _, name := range slices.Compact(names) {
		found := candidates(r, name)
		if len(found) > 1 {
			notes = append(notes, fmt.Sprintf("%s could mean %s or %s; ask for one by its full name", name, found[0].Name, found[1].Name))
			continue
		}
		metrics = append(metrics, found[0].Metric)
		metrics[len(metrics)-1].Name = name
	}
	return metrics, notes
}
