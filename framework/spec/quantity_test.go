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
