package sqlstore

import (
	"fmt"
	"testing"

	"github.com/substorm-dev/substorm/framework/internal/storetest"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

func TestTheFileAndTheMemoryGiveTheSameRows(t *testing.T) {
	slow.Test(t)
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { storetest.SameRows(t, seed, openAt(t, newPath(t)).Store.DB()) })
	}
}
