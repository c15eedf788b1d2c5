package cli

import (
	"os"
	"strings"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

// readCursor returns the value of --after, or the text of the file that it names with @.
func readCursor(flag string) (string, error) {
	path, inFile := strings.CutPrefix(flag, "@")
	if !inFile {
		return flag, nil
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return "", usagef("--after: %w", err)
	}
	return strings.TrimSpace(string(content)), nil
}

// shortCursor is the size up to which every line is printed with its cursor. It is that of about 100 running tasks.
const shortCursor = 1024

// jsonLines prints log lines. Unless allCursors is set, it prints a long cursor only after as many
// bytes of lines, and before a pause, so that cursors do not swamp the output of thousands of tasks.
type jsonLines struct {
	allCursors bool
	// held is a line that gets its cursor only if no other follows before the next flush.
	held *framework.LogLine
	// owed is about how many bytes of lines have been printed since the last cursor.
	owed int
}

func (j *jsonLines) print(c *console, line framework.LogLine) error {
	if j.held != nil {
		j.held.Cursor = ""
		j.release(c)
	}
	const otherFields = 100
	if j.owed += otherFields + len(line.Text); !j.allCursors && len(line.Cursor) > max(shortCursor, j.owed) {
		j.held = new(line)
		return c.err
	}
	j.owed = 0
	return textfmt.NewJSONEncoder(c).Encode(line)
}

func (j *jsonLines) release(c *console) {
	if j.held != nil {
		_ = textfmt.NewJSONEncoder(c).Encode(j.held) // the error stays in c.err
		j.held = nil
	}
}
