package lazy_test

import (
	"testing"

	"github.com/substorm-dev/substorm/internal/lazy"
)

func TestAPatternIsCompiledOnce(t *testing.T) {
	digits := lazy.Regexp(`^\d+$`)
	if first := digits(); first != digits() || !first.MatchString("12") {
		t.Errorf("got %v and then %v", first, digits())
	}
}

func TestABadPatternFailsTheTestsThoughNothingUsesIt(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("it did not panic")
		}
	}()
	lazy.Regexp(`(`)
}
