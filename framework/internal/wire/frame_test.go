package wire

import (
	"strings"
	"testing"
)

func TestLongCursorsAreSentAsWhatTheyAdd(t *testing.T) {
	long := strings.Repeat("c", longCursor)
	var cursors Cursors
	previous, sent := "", 0
	for _, cursor := range []string{"a", "a.b", long, long + ".d", long + ".d", long + ".d.e", "x" + long, "a"} {
		var f Frame[Nothing]
		f.setCursor(cursor, previous)
		if got, err := cursors.Next(f.Shared, f.Cursor); got != cursor || err != nil {
			t.Errorf("got %q and %v, want %q", got, err, cursor)
		}
		previous, sent = cursor, sent+len(f.Cursor)
	}
	if want := 2*longCursor + 10; sent != want {
		t.Errorf("%d bytes were sent, want %d", sent, want)
	}
}
