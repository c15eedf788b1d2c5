// Package export turns trials, stages and task attempts into tables for other programs.
package export

import (
	"encoding/csv"
	"io"
	"iter"
	"regexp"
	"strconv"
	"time"

	"github.com/substorm-dev/substorm/internal/textfmt"
)

var (
	negativeNumber = regexp.MustCompile(`^-(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)
	// formula also looks after a semicolon, a tab or a newline, at which a spreadsheet that
	// expects another separator begins a cell whatever the quotes say. Some trim blanks first.
	formula = regexp.MustCompile(`(^|[;\t\n])([\s\pZ\p{Cf}"]*[-+=@－＋＝＠])`)
)

// cell returns text that no spreadsheet takes for a formula, and no terminal for a command.
func cell(text string) string {
	if negativeNumber.MatchString(text) {
		return text
	}
	// A guard before blanks leaves any separator among them unguarded.
	for text = textfmt.Clean(text, "\n\t"); formula.MatchString(text); {
		text = formula.ReplaceAllString(text, "$1'$2")
	}
	return text
}

func writeCSV(w io.Writer, rows iter.Seq[[]string]) error {
	out := csv.NewWriter(w)
	for row := range rows {
		for i := range row {
			row[i] = cell(row[i])
		}
		if err := out.Write(row); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02T15:04:05.000Z")
}

func seconds(from, to time.Time) string {
	if from.IsZero() || to.IsZero() {
		return ""
	}
	return strconv.FormatFloat(max(0, to.Sub(from).Seconds()), 'f', 3, 64)
}
