package translate

import (
	"slices"

	"github.com/substorm-dev/substorm/internal/attribute"
)

// withScalars adds to a constraint's values the spelling that Aurora has of each number, since it compares them as text.
func withScalars(values []string) []string {
	all := slices.Clone(values)
	for _, value := range values {
		if spelling, _ := attribute.Scalar(value); !slices.Contains(all, spelling) {
			all = append(all, spelling)
		}
	}
	return all
}
