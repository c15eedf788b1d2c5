package loops

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/substorm-dev/substorm/framework/spec"
)

func TestEventsPastTheBacklogAreDroppedAndCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		delivered, proceed := 0, make(chan struct{})
		r := relay{logger: slog.New(slog.NewTextHandler(&log, nil)), deliver: func(spec.QueueEvent) {
			<-proceed
			delivered++
		}}
		r.send(spec.QueueEvent{})
		synctest.Wait()
		for range maxBacklog + 7 {
			r.send(spec.QueueEvent{})
		}
		close(proceed)
		r.delivering.Wait()
		if delivered != 1+maxBacklog || !strings.Contains(log.String(), "events=7") {
			t.Errorf("delivered %d, and logged %q", delivered, log.String())
		}
	})
}
