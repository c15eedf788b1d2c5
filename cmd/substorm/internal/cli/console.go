package cli

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"charm.land/lipgloss/v2"
	"golang.org/x/term"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/realis"
)

// tone is the look of a piece of text on a terminal.
type tone int

const (
	plain tone = iota
	strong
	faint
	good
	warning
	bad
	active
)

var styles = map[tone]lipgloss.Style{
	strong:  lipgloss.NewStyle().Bold(true),
	faint:   lipgloss.NewStyle().Faint(true),
	good:    lipgloss.NewStyle().Foreground(lipgloss.Green),
	warning: lipgloss.NewStyle().Foreground(lipgloss.Yellow),
	bad:     lipgloss.NewStyle().Foreground(lipgloss.Red),
	active:  lipgloss.NewStyle().Foreground(lipgloss.Cyan),
}

// maxBuffered is how much output a console holds between two flushes.
const maxBuffered = 64 << 10

// console writes lines and, on a terminal, keeps live progress below them.
type console struct {
	out io.Writer
	// terminal is out's descriptor, or -1.
	terminal     int
	live, colour bool

	buffer bytes.Buffer
	// stream is that of the latest output. unfinished is set if that had no newline, and was the last thing written.
	stream     logStream
	unfinished bool
	// label is the latest one, and prefix is how it is written.
	label, prefix string
	// shown is the progress now on the screen.
	shown []string
	err   error
}

// logStream names one stream of one process of one attempt.
type logStream struct {
	origin  framework.LogOrigin
	process string
	stream  realis.Stream
}

func newConsole(out io.Writer) *console {
	c := &console{out: out, terminal: -1}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		c.terminal, c.live = int(file.Fd()), os.Getenv("TERM") != "dumb"
		c.colour = c.live && os.Getenv("NO_COLOR") == ""
	}
	return c
}

// paint styles text that is already clean.
func (c *console) paint(t tone, text string) string {
	if !c.colour || t == plain || text == "" {
		return text
	}
	return styles[t].Render(text)
}

func (c *console) endLine() {
	if c.unfinished {
		c.unfinished = false
		c.buffer.WriteByte('\n')
	}
}

func (c *console) note(t tone, text string) {
	c.endLine()
	c.buffer.WriteString(c.paint(t, cleanLine(text)) + "\n")
}

// output writes a line of a task's, after a label unless that is empty. A pipe gets the bytes as they are.
func (c *console) output(label string, line framework.LogLine) {
	stream := logStream{line.LogOrigin, line.Process, line.Stream}
	if !c.unfinished || c.stream != stream {
		c.endLine()
		c.buffer.WriteString(c.prefixOf(label))
	}
	if c.terminal >= 0 {
		line.Text, line.Partial = cleanOutput(line.Text), false
	}
	c.buffer.WriteString(line.Text)
	c.stream, c.unfinished = stream, true
	if !line.Partial {
		c.endLine()
	}
	c.spill()
}

// prefixOf paints a label once for all the lines that follow each other under it.
func (c *console) prefixOf(label string) string {
	if label == "" {
		return ""
	}
	if label != c.label {
		c.label, c.prefix = label, c.paint(active, cleanLine(label)+" |")+" "
	}
	return c.prefix
}

// Write takes whole lines that are safe as they are.
func (c *console) Write(lines []byte) (int, error) {
	c.buffer.Write(lines)
	c.spill()
	return len(lines), c.err
}

func (c *console) spill() {
	if c.buffer.Len() > maxBuffered {
		_ = c.flush(c.shown) // the error stays in c.err
	}
}

// flush writes what has been gathered, and then the progress in place of the last. It
// returns the first error that the output has given.
func (c *console) flush(progress []string) error {
	progress = c.fit(progress)
	if c.err != nil || c.buffer.Len() == 0 && slices.Equal(progress, c.shown) {
		c.buffer.Reset()
		return c.err
	}
	var frame bytes.Buffer
	if len(c.shown) > 0 {
		fmt.Fprintf(&frame, "\r\x1b[%dA\x1b[J", len(c.shown))
	}
	frame.Write(c.buffer.Bytes())
	for _, line := range progress {
		frame.WriteString(line + "\n")
	}
	c.buffer.Reset()
	c.shown = progress
	_, c.err = c.out.Write(frame.Bytes())
	return c.err
}

// fit breaks progress into lines that the screen holds: one that the terminal wraps or scrolls away could not be erased.
func (c *console) fit(progress []string) []string {
	if len(progress) == 0 {
		return nil
	}
	width, height, err := term.GetSize(c.terminal)
	if err != nil || width == 0 || height == 0 {
		width, height = 80, 24
	}
	var lines []string
	for _, line := range progress {
		indentation := ""
		for part := range strings.SplitSeq(wrap(line, width-1), "\n") {
			lines, indentation = append(lines, indentation+part), continued
		}
	}
	progress = lines
	if most := max(2, height*2/3); len(progress) > most {
		progress = append(progress[:most-1], "  and "+count(len(progress)-most+1, "more line"))
	}
	for i, line := range progress {
		progress[i] = strings.TrimRight(lipgloss.NewStyle().MaxWidth(width-1).Render(line), " ")
	}
	return progress
}

// continued starts the further lines of one that had to be broken.
const continued = "    "

// wrap breaks a line that is too wide, and leaves room in each part for continued.
func wrap(line string, width int) string {
	if lipgloss.Width(line) <= width {
		return line
	}
	return lipgloss.Wrap(line, max(1, width-len(continued)), "")
}
