package report_test

import (
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/framework/internal/report"
)

func failedCheck(output string) string {
	return "Failed health check! Command 'echo with output 'exit=9 process=x time= log='' returned non-zero exit status 1 with output '" + output + "'"
}

var reports = map[string]struct {
	message string
	want    report.Report
}{
	"a process failed": {
		failedCheck("exit=210 process=pre-flight.1 time=1700000000.25 log=b29wcwo="),
		report.Report{Process: "pre-flight.1", ExitCode: 210, Time: time.Unix(1700000000, 250e6), LogTail: "oops\n"},
	},
	"a limit ran out": {
		failedCheck("exit=-370 process=a limit=task:60 time= log="),
		report.Report{Process: "a", ExitCode: -370, Limit: report.Limit{Scope: report.OfTask, Seconds: 60}},
	},
	"the check failed":            {failedCheck("unhealthy time=17 log=NTAw"), report.Report{Unhealthy: true, Time: time.Unix(17, 0), LogTail: "500"}},
	"the locale has a comma":      {failedCheck("unhealthy time=17,000001 log="), report.Report{Unhealthy: true, Time: time.Unix(17, 1000)}},
	"there is no time or tail":    {failedCheck("exit=255 process=a time= log="), report.Report{Process: "a", ExitCode: 255}},
	"bash warned first":           {failedCheck("bash: warning: setlocale\nexit=1 process=a time= log="), report.Report{Process: "a", ExitCode: 1}},
	"the tail is damaged":         {failedCheck("exit=1 process=a time= log=b29w*"), report.Report{Process: "a", ExitCode: 1}},
	"the tail starts in mid-rune": {failedCheck("exit=1 process=a time= log=gqxh/2I="), report.Report{Process: "a", ExitCode: 1, LogTail: "a\uFFFDb"}},
}

var notReports = []string{
	"",
	"Task failed.",
	"Failed health check! Health check timed out.",
	"Failed health check! Command 'with output '",
	"Killed with output 'exit=1 process=a time= log='",
	failedCheck(""),
	failedCheck("exit=0 process=a time= log="),
	failedCheck("exit=256 process=a time= log="),
	failedCheck("exit=-1 process=a time= log="),
	failedCheck("exit=1 process= time= log="),
	failedCheck("exit=-370 process=a time= log="),
	failedCheck("exit=1 process=a limit=task:60 time= log="),
	failedCheck("exit=21"),
	failedCheck("not exit=1 process=a time= log="),
	failedCheck("exit=1 process=a time= log=\nbash: fork: retry"),
	"Failed health check! Command 'c' returned non-zero exit status 1 with output 'exit=1 process=a time= log=b29w",
}

func TestParse(t *testing.T) {
	for name, c := range reports {
		got, ok := report.Parse(c.message)
		if diff := cmp.Diff(c.want, got); !ok || diff != "" {
			t.Errorf("%s: ok is %v (-want +got):\n%s", name, ok, diff)
		}
	}
}

func TestParseNeverGuesses(t *testing.T) {
	for _, message := range notReports {
		if got, ok := report.Parse(message); ok || got != (report.Report{}) {
			t.Errorf("Parse(%q) = %+v, %v", message, got, ok)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range reports {
		f.Add(c.message)
	}
	for _, message := range notReports {
		f.Add(message)
	}
	f.Fuzz(func(t *testing.T, message string) {
		r, ok := report.Parse(message)
		if !ok {
			return
		}
		namesProcess := r.Process != "" && r.ExitCode != 0 && r.ExitCode <= 255
		if r.Unhealthy == namesProcess || !utf8.ValidString(r.LogTail) {
			t.Fatalf("impossible report %+v", r)
		}
		again, ok := report.Parse(report.Format(r))
		if diff := cmp.Diff(r, again); !ok || diff != "" {
			t.Fatalf("after Format, ok is %v (-want +got):\n%s", ok, diff)
		}
	})
}

func TestParseFile(t *testing.T) {
	const bare = "exit=3 process=main time= log="
	for content, want := range map[string]*report.Report{
		bare + "\n" + bare + "aGk=\n    ": {Process: "main", ExitCode: 3, LogTail: "hi"},
		bare + "\n" + bare + "aGkgdGhl":   {Process: "main", ExitCode: 3}, // still being written
		"exit=3 process=main time= log=a": nil,
		"          ":                      nil,
		"\n\n":                            nil,
		"":                                nil,
	} {
		if got := report.ParseFile([]byte(content)); (got == nil) != (want == nil) || got != nil && *got != *want {
			t.Errorf("ParseFile(%q) = %+v, want %+v", content, got, want)
		}
	}
}
