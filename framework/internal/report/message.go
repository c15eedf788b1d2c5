package report

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/lazy"
)

// Thermos puts a failed shell check in the status message as
//
//	Failed health check! Command 'CMD' returned non-zero exit status 1 with output 'OUT'
//
// and the last line of OUT is one of
//
//	exit=CODE process=NAME time=SECONDS log=BASE64
//	exit=-370 process=NAME limit=SCOPE:SECONDS time=SECONDS log=BASE64
//	unhealthy time=SECONDS log=BASE64
const (
	messageStart = "Failed health check! Command '"
	outputStart  = "with output '"
)

// The fraction of a second follows a comma in some locales.
var linePattern = lazy.Regexp(
	`^(?:unhealthy|exit=([1-9]\d{0,2}|-3[56]\d|-370|-1200) process=(\w[\w.-]*)(?: limit=(process|task|waiting):([1-9]\d{0,8}))?)` +
		` time=(?:(\d{1,11})(?:[.,](\d{1,9}))?)? log=(\S*)$`)

// Parse finds the Report in the message of a task's FAILED status. It returns
// false for every message that does not hold a whole one.
func Parse(statusMessage string) (Report, bool) {
	start := strings.LastIndex(statusMessage, outputStart)
	if start < 0 || !strings.HasPrefix(statusMessage, messageStart) {
		return Report{}, false
	}
	output, whole := strings.CutSuffix(statusMessage[start+len(outputStart):], "'")
	if !whole {
		return Report{}, false
	}
	// Bash may have warned of something, such as a missing locale, before the check began.
	return parseLine(output[strings.LastIndexByte(output, '\n')+1:])
}

// MaxFileBytes is how much of File holds its two lines.
const MaxFileBytes = 16 << 10

// ParseFile returns the Report in the content of File, or nil if it has no whole one.
func ParseFile(content []byte) *Report {
	lines := strings.SplitN(string(content), "\n", 3)
	r, ok := parseLine(lines[0])
	if !ok || len(lines) < 2 {
		return nil
	}
	if withTail, ok := parseLine(lines[1]); ok && len(lines) == 3 {
		r.LogTail = withTail.LogTail
	}
	return &r
}

func parseLine(line string) (Report, bool) {
	parts := linePattern().FindStringSubmatch(line)
	if parts == nil {
		return Report{}, false
	}
	r := Report{
		Unhealthy: parts[1] == "",
		ExitCode:  int(number(parts[1])),
		Process:   parts[2],
		Limit:     Limit{Scope(parts[3]), int(number(parts[4]))},
		LogTail:   decodeTail(parts[7]),
	}
	if r.ExitCode > 255 || (r.ExitCode == spec.CodeTimedOut) != (r.Limit != Limit{}) {
		return Report{}, false
	}
	if parts[5] != "" {
		r.Time = moment(parts[5], parts[6])
	}
	return r, true
}

// Format returns a status message from which Parse reads r. It differs from
// Thermos's only in having a short stand-in for the text of the check.
func Format(r Report) string {
	cause := fmt.Sprintf("exit=%d process=%s", r.ExitCode, r.Process)
	if r.Limit != (Limit{}) {
		cause += fmt.Sprintf(" limit=%s:%d", r.Limit.Scope, r.Limit.Seconds)
	}
	if r.Unhealthy {
		cause = "unhealthy"
	}
	seconds := ""
	if !r.Time.IsZero() {
		seconds = fmt.Sprintf("%d.%09d", r.Time.Unix(), r.Time.Nanosecond())
	}
	return fmt.Sprintf("%scheck' returned non-zero exit status 1 %s%s time=%s log=%s'",
		messageStart, outputStart, cause, seconds, base64.StdEncoding.EncodeToString([]byte(r.LogTail)))
}

// number reads a number that linePattern has bounded. No digits are 0.
func number(digits string) int64 {
	n, _ := strconv.ParseInt(digits, 10, 64)
	return n
}

// decodeTail drops a damaged tail, which casts no doubt on the code before it.
func decodeTail(encoded string) string {
	tail, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return ""
	}
	// The tail is cut by bytes, so it may start inside a character.
	for i := 1; i < utf8.UTFMax && len(tail) > 0 && !utf8.RuneStart(tail[0]); i++ {
		tail = tail[1:]
	}
	return strings.ToValidUTF8(string(tail), "\uFFFD")
}
