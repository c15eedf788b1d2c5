package collect

import (
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
)

func parserOf(t testing.TB, m spec.Metrics) *parser {
	t.Helper()
	p, err := newParser(&m)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// wantReports checks what each line yields, written as "name=value@time ...", or "bad".
func wantReports(t *testing.T, m spec.Metrics, cut bool, lines map[string]string) {
	t.Helper()
	p := parserOf(t, m)
	for line, want := range lines {
		var got []string
		if !p.parse([]byte(line), cut, func(r sample) {
			text := r.standsFor + "=" + string(r.value)
			if !r.time.IsZero() {
				text += "@" + r.time.Format(time.RFC3339Nano)
			}
			got = append(got, text)
		}) {
			got = append(got, "bad")
		}
		if got := strings.Join(got, " "); got != want {
			t.Errorf("%.80q yields %.80q, want %.80q", line, got, want)
		}
	}
}

func TestANumberIsTakenWholeOrNotAtAll(t *testing.T) {
	long := strings.Repeat("9", maxValue)
	lines := map[string]string{}
	for text, want := range map[string]string{
		"0": "0", "-7": "-7", "+7": "+7", "007": "007", ".5": ".5", "-.5": "-.5", "-7.5e-05": "-7.5e-05", "1E+3": "1E+3", "1.e-3": "1.e-3",
		"1e999": "1e999", "123456789012345678901234567890": "123456789012345678901234567890", long: long,
		"nan": "NaN", "-nan": "NaN", "NaN": "NaN", "inf": "+Inf", "-Infinity": "-Inf",
		"5.": "5", "0.5.": "0.5", "0.5...": "0.5", "0.5, and": "0.5", "0.5]": "0.5", "95%": "95", "12 ms": "12", "1;": "1", "3 - 4": "3",

		"": "", "-": "", ".": "", "--1": "", "e5": "", "1e": "", "1e-": "", "1.e": "", "1e5.5": "", "0.5.3": "", "1,234": "", "1'234": "", "1_000": "",
		"12ms": "", "12µs": "", "4k": "", "0x1F": "", "3/10": "", "12:30": "", "2030-01-02": "", "10^3": "", "1+2j": "", "5.txt": "",
		"nano": "", "info": "", "infin": "", "tensor(0.5)": "", "−1": "", long + "9": "",
	} {
		if lines["x="+text] = ""; want != "" {
			lines["x="+text] = "x=" + want
		}
	}
	wantReports(t, spec.Metrics{}, false, lines)
	// This pattern would take 7.5 out of 7.5e-05, and nothing out of nan.
	wantReports(t, spec.Metrics{Patterns: []string{`(\w+)=(-?\d*(\.\d+)?)`}}, false, lines)
	wantReports(t, spec.Metrics{Patterns: []string{`(\w+)=(.*)`}}, false, lines)
}

func TestTheDefaultPattern(t *testing.T) {
	wantReports(t, spec.Metrics{}, false, map[string]string{
		"a=1,b=2":                           "a=1 b=2",
		"|a=1|b=2|":                         "a=1 b=2",
		"a=1/b=2":                           "a=1 b=2",
		"a=b=2":                             "b=2",
		"loss: 0.3":                         "",
		"a==1 b>=2 c!=3 =4":                 "",
		"val/acc=0.9 train.loss = -7.5e-05": "val/acc=0.9 train.loss=-7.5e-05",
		"Train-accuracy\t=\t1 recall@10=2":  "Train-accuracy=1 recall@10=2",
		"saving...loss=1":                   "loss=1",
		"损失=0.3 \xffa=1\xff":                "损失=0.3 a=1",
		"\ufeffa=1":                         "a=1",
		"a=1\b\b\ba=2":                      "a=1 a=2",
		"50%|██ | 5/10 [00:01, loss=0.25]":  "loss=0.25",
		"\x1b[1;32mloss\x1b(B\x1b[m=\x1b[36m1\x1b[0m\x1b[36me-05\x1b[0m": "loss=1e-05",
		"a=1\x1b[10D2 \x1b]0;title=3\ab=4":                               "a=1 b=4",
		"2030-01-02T04:04:05.25+01:00 INFO a=1":                          "a=1@2030-01-02T03:04:05.25Z",
		"2030-01-02 03:04:05 a=1":                                        "a=1",
		"9999-12-31T23:59:59-01:00 a=1":                                  "a=1",
		strings.Repeat("n", spec.MaxMetricName+1) + "=1":                 "",
	})
	wantReports(t, spec.Metrics{Names: []string{"acc", "test/acc", "loss"}}, false, map[string]string{
		"val/acc=1 test/acc=2 train.loss=3 val_loss=4 epoch=5": "acc=1 test/acc=2 loss=3",
	})
	wantReports(t, spec.Metrics{}, true, map[string]string{
		"a=1 b=0.12": "a=1", "a=1.": "", "a=1,": "", "a=1e": "", "a=1e-": "", "a=1 ": "a=1", "a=1]": "a=1",
	})
}

func TestTheUsersPatterns(t *testing.T) {
	for pattern, lines := range map[string]map[string]string{
		`{metricName: ([\w|-]+), metricValue: ((-?\d+)(\.\d+)?)}`: {"{metricName: acc, metricValue: 0.9};{metricName: loss, metricValue: -1}": "acc=0.9 loss=-1"},
		`(step time):(\s*\d+)ms`:                                  {"step time:  12ms": "step time=12"},
		`(epoch)[ -](\d+)/\d+`:                                    {"epoch 3/10": "epoch=3", "epoch-3/10": "epoch=3"},
		`(loss)\D*([\d.]+)`:                                       {"loss is 0.5": "loss=0.5", "loss is -0.5": "", "loss is .5": "", "loss is +5": "loss=5"},
		`(loss).*(\d)`:                                            {"loss 25": "", "loss 0.5": "", "loss 1e-5": "", "loss 1e5": "", "loss 5": "loss=5"},
		`(a)=(\d)|b`:                                              {"b a=1": "a=1"},
		`(.*):(\d)`:                                               {"\x01:1": "", "\xff:1": "", ":1": ""},
	} {
		wantReports(t, spec.Metrics{Patterns: []string{pattern}}, false, lines)
	}
	wantReports(t, spec.Metrics{Patterns: []string{`(b): (\d+)`, `(\w): (\d+)`}}, false, map[string]string{"a: 1 b: 2 a: 3": "a=1 b=2 a=3"})
}

func TestJSONLines(t *testing.T) {
	wantReports(t, spec.Metrics{Format: spec.MetricsJSON}, false, map[string]string{
		`{"b": 9007199254740993, "a": "-1e-3", "c": " 0.10 "}`:                                "a=-1e-3 b=9007199254740993 c=0.10",
		`{"a": NaN, "b": -Infinity, "c": "inf", "NaN \" nan": 1, "d": inf}`:                   `NaN " nan=1 a=NaN b=-Inf c=+Inf d=+Inf`,
		`{"a": null, "b": true, "c": [1], "d": {"e": 1}, "f": "12ms", "g": "1,234", "h": ""}`: "",
		"\ufeff \x1b[1m{\"a\": 1}\x1b[0m ":                                                    "a=1",

		`{"a": 1, "timestamp": 1893553445.25}`:          "a=1@2030-01-02T03:04:05.25Z",
		`{"a": 1, "timestamp": "2030-01-02T03:04:05Z"}`: "a=1@2030-01-02T03:04:05Z",
		`{"a": 1, "timestamp": 1893553445250}`:          "a=1",
		`{"a": 1, "timestamp": "noon"}`:                 "a=1",

		"": "", "a=1": "", "[1]": "", `{"a": 1`: "bad", `{'a': 1}`: "bad", `{"a": 1e}`: "bad", `{"a": 1} and more`: "bad",
	})
	wantReports(t, spec.Metrics{Format: spec.MetricsJSON, Names: []string{"b"}}, true, map[string]string{`{"a": 1, "b": 2}`: "b=2"})
}
