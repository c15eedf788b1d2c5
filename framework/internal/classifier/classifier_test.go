package classifier

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
)

func TestCallsThatNeverReturnAreBoundedUntilTheyDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		over := make(chan struct{})
		classify := Bounded(func(context.Context, spec.Failure) (spec.Classification, error) {
			<-over
			return spec.Classification{}, nil
		}, time.Second)
		isCalled := func(framework int) bool {
			begun := time.Now()
			if _, err := classify(t.Context(), spec.Failure{Metadata: spec.Metadata{UID: strconv.Itoa(framework)}}); !errors.Is(err, ErrTimeout) {
				t.Fatalf("the error is %v", err)
			}
			return time.Since(begun) == time.Second
		}
		calls := 0
		for framework := 0; isCalled(framework); framework++ {
			own := 1
			for isCalled(framework) {
				own++
			}
			if want := min(CallsForOne, maxAbandoned-calls); own != want {
				t.Fatalf("Framework %d has left %d calls behind, want %d", framework, own, want)
			}
			calls += own
		}
		if calls != maxAbandoned {
			t.Errorf("%d calls were left behind", calls)
		}

		close(over)
		synctest.Wait()
		if _, err := classify(t.Context(), spec.Failure{Metadata: spec.Metadata{UID: "0"}}); err != nil {
			t.Errorf("once they have returned: %v", err)
		}
	})
}
