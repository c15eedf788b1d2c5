package cli

import (
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework"
)

func TestLongCursorsDoNotSwampTheOutputAndTheLastIsAlwaysPrinted(t *testing.T) {
	for all, want := range map[bool]int{false: 3, true: 45} {
		var text strings.Builder
		out := &sharedConsole{console: newConsole(&text), json: jsonLines{allCursors: all}}
		for range 45 {
			_ = out.json.print(out.console, framework.LogLine{Cursor: strings.Repeat("c", 2000)})
		}
		if err := out.flush(); err != nil {
			t.Fatal(err)
		}
		lines, cursors := strings.Count(text.String(), "\n"), strings.Count(text.String(), `"cursor"`)
		if lines != 45 || cursors != want || !strings.HasSuffix(text.String(), "c\"}\n") {
			t.Errorf("with allCursors %v there are %d lines and %d cursors", all, lines, cursors)
		}
	}
}
