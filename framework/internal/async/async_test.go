package async_test

import (
	"testing"

	"github.com/substorm-dev/substorm/framework/internal/async"
)

func TestWorkYieldsToABacklogUntilThatHasShrunk(t *testing.T) {
	var underWay []func() func()
	spawn := func(work func() func()) { underWay = append(underWay, work) }
	var order string
	named := func(name string) func() func() {
		return func() func() { return func() { order += name } }
	}
	saves, reads := async.NewSlots(spawn, 1), async.NewSlots(spawn, 2)
	reads.YieldTo(saves, 1)
	for _, name := range []string{"a", "b", "c", "d"} {
		saves.Spawn(named(name))
	}
	for _, name := range []string{"1", "2", "3"} {
		reads.Spawn(named(name))
	}
	for i := 0; i < len(underWay); i++ {
		underWay[i]()()
	}
	if want := "abc12d3"; order != want {
		t.Errorf("the work ended in the order %s, want %s", order, want)
	}
}
