package report

import (
	"time"

	"github.com/substorm-dev/substorm/internal/lazy"
)

// exitPattern is a line of ExitFile: how many processes must succeed, the name of one that has, and when.
var exitPattern = lazy.Regexp(`(?m)^(\d{1,4}) (\S+) (\d{1,11})(?:[.,](\d{1,9}))?\n`)

// ParseExit returns when the last of a task's commands succeeded, by the content of ExitFile, or zero if not all have.
func ParseExit(content []byte) time.Time {
	var last time.Time
	var needed int64
	succeeded := map[string]bool{}
	for _, parts := range exitPattern().FindAllStringSubmatch(string(content), -1) {
		needed, succeeded[parts[2]] = number(parts[1]), true
		if at := moment(parts[3], parts[4]); at.After(last) {
			last = at
		}
	}
	if int64(len(succeeded)) < needed {
		return time.Time{}
	}
	return last
}

func moment(seconds, fraction string) time.Time {
	return time.Unix(number(seconds), number((fraction + "000000000")[:9])).UTC()
}
