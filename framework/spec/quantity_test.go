package spec

import (
	"strings"
	"testing"
)

func TestAFractionWithNoUnitIsQuotedAsWritten(t *testing.T) {
	var size Bytes
	if err := size.UnmarshalText([]byte("0.5")); err == nil || !strings.Contains(err.Error(), "did you mean 0.5Gi?") {
		t.Errorf("got %v and %v", size, err)
	}
}

// A space in front has a quantity read by exact arithmetic.
func TestQuantitiesAreTheSameHoweverTheyAreRead(t *testing.T) {
	numbers := []string{"", ".", "0", "0.0", "1", "007", "0.1", ".5", "2.", "1.2.3", "0.30000000000000004", "7", "8", "9223372036854775807", "9223372036854775808"}
	for _, number := range numbers {
		for _, unit := range []string{"", "m", "k", "Ki", "Mi", "G", "Ei", "e3", "x"} {
			var cores, exactCores Cores
			var size, exactSize Bytes
			text, spaced := []byte(number+unit), []byte(" "+number+unit)
			if (cores.UnmarshalText(text) == nil) != (exactCores.UnmarshalText(spaced) == nil) || cores != exactCores {
				t.Errorf("%s is %v cores, or %v", text, cores, exactCores)
			}
			if (size.UnmarshalText(text) == nil) != (exactSize.UnmarshalText(spaced) == nil) || size != exactSize {
				t.Errorf("%s is %d bytes, or %d", text, size, exactSize)
			}
		}
	}
}
