package collect

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// follow reads a file that grows by so many bytes between two looks.
func follow(p *parser, file []byte, window, growth int) *batch {
	b := newBatch(&store.Reading{})
	for written, end := 0, moreToCome; end == moreToCome; {
		if written = min(written+growth, len(file)); written == len(file) {
			end = finished
		}
		for full := true; full; {
			data := file[b.File.Offset:min(written, int(b.File.Offset)+window)]
			b.take(p, data, &b.File, window, end)
			full = len(data) == window
		}
	}
	return b
}

func values(b *batch, name string) string {
	var list []string
	for _, p := range b.points[name] {
		list = append(list, string(p.Value))
	}
	return strings.Join(list, " ")
}

func TestAFileReadsAlikeHoweverItIsSavedAndArrives(t *testing.T) {
	for format, clean := range map[spec.MetricsFormat]string{
		spec.MetricsText: "é=1.25\n\n\u0a0a é=2e-3\n{\né=30",
		spec.MetricsJSON: "{\"é\": 1.25}\n\n{\"\u0a0a\": 0, \"é\": 2e-3}\n{\n{\"é\": 30}",
	} {
		p := parserOf(t, spec.Metrics{Format: format})
		files := []string{clean, clean + "\n", "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r")}
		for _, file := range files {
			for growth := 1; growth <= len(file); growth++ {
				if got := values(follow(p, []byte(file), 64, growth), "é"); got != "1.25 2e-3 30" {
					t.Fatalf("%q, %d bytes at a time, yields %q", file, growth, got)
				}
			}
		}
	}
}

func TestAHugeLineCostsNoOther(t *testing.T) {
	const window = 32
	for pad := range 2 * window {
		dots := strings.Repeat(".", pad+1)
		text := dots + " x=1 ... x = 2  ...  ...\tx=345 " + strings.Repeat("7", 3*window) + "x=0 x=6\nx=7\n"
		if got := values(follow(parserOf(t, spec.Metrics{}), []byte(text), window, 5), "x"); got != "1 2 345 6 7" {
			t.Errorf("%q yields %q", text, got)
		}
		text = `{"x": 1}` + "\n" + `{"pad": "` + dots + strings.Repeat(" ", window) + `", "in": {"x": 0}` + "\n" + `{"x": 2}`
		if b := follow(parserOf(t, spec.Metrics{Format: spec.MetricsJSON}), []byte(text), window, 5); values(b, "x") != "1 2" || b.BadLines != 1 {
			t.Errorf("%q yields %q and %d bad lines", text, values(b, "x"), b.BadLines)
		}
	}
}

func TestMinMaxAndLatest(t *testing.T) {
	for text, want := range map[string]string{
		"x=2 x=10 x=-1e1 x=3": "-1e1 10 3",
		"x=nan x=2 x=1 x=nan": "1 2 NaN",
		"x=nan":               "NaN NaN NaN",
		"x=1 x=inf x=-inf":    "-Inf +Inf -Inf",
		"x=9007199254740992 x=9007199254740993 x=9007199254740992.5":                   "9007199254740992 9007199254740993 9007199254740992.5",
		"2030-01-02T00:00:02Z x=1\n2030-01-02T00:00:02Z x=2\n2030-01-02T00:00:01Z x=3": "1 3 2",
		"2030-01-02T00:00:02Z x=1\nx=2":                                                "1 2 2",
	} {
		s := follow(parserOf(t, spec.Metrics{}), []byte(text), window, window).Series[0]
		if got := fmt.Sprintf("%s %s %s", s.Min, s.Max, s.Latest); got != want {
			t.Errorf("%q has the min, max and latest %s, want %s", text, got, want)
		}
	}
}

func TestTwoMetricsAreNeverMixedUnderOneName(t *testing.T) {
	p := parserOf(t, spec.Metrics{Names: []string{"loss"}})
	for text, want := range map[string]string{
		"val/loss=5 val/loss=4":                "loss 4 to 5",
		"train/loss=1 loss=5 train/loss=0":     "loss 5 to 5",
		"train/loss=1 val/loss=5 train/loss=0": "loss could mean train/loss or val/loss; ask for one by its full name",
	} {
		b := follow(p, []byte(text), window, window)
		a := attemptStatus(b.Reading)
		got := a.Message
		for _, m := range a.Metrics {
			got += fmt.Sprintf("%s %s to %s", m.Name, m.Min, m.Max)
		}
		if got != want || (Find(b.Reading, "loss") != nil) != (len(a.Metrics) == 1) {
			t.Errorf("%q yields %q, want %q", text, got, want)
		}
	}
}

func TestAReadingOfTheFirstReleaseGoesOn(t *testing.T) {
	const stored = `{"file": {"offset": 12, "encoding": "UTF-16LE"}, "series": [{"name": "loss", "min": "5", "max": "5", "latest": "5", "count": 1}]}`
	var r store.Reading
	if err := json.Unmarshal([]byte(stored), &r); err != nil {
		t.Fatal(err)
	}
	b := newBatch(&r)
	b.take(parserOf(t, spec.Metrics{Names: []string{"loss"}}), []byte("val/loss=4\n"), &b.File, window, finished)
	want := []spec.Metric{{Name: "loss", Min: "4", Max: "5", Latest: "4", Count: 2}}
	if diff := cmp.Diff(want, attemptStatus(b.Reading).Metrics); diff != "" || b.File.Offset != 23 {
		t.Errorf("the offset is %d, and the metrics differ by %q", b.File.Offset, diff)
	}
}

func TestWhatIsStoredIsBounded(t *testing.T) {
	var text []byte
	for i := range spec.MaxMetrics + 1 {
		text = fmt.Appendf(text, "n%d=1 n0=2\n", i)
	}
	b := follow(parserOf(t, spec.Metrics{}), text, window, window)
	if a := attemptStatus(b.Reading); len(a.Metrics) != spec.MaxMetrics || a.Metrics[0].Count != 102 || !strings.Contains(a.Message, "first 100 names") {
		t.Errorf("there are %d names, the first is %+v, and the message %q", len(a.Metrics), a.Metrics[0], a.Message)
	}
	kept := 0
	for step := 1; step <= 1_280_000; step++ {
		if isKept(step) {
			kept++
		}
	}
	if kept != 17_000 {
		t.Errorf("seven doublings keep %d points", kept)
	}
}

func FuzzFollow(f *testing.F) {
	for _, seed := range []string{
		"a=1,b=-2.5e-3\r\nc = nan\rloss=1e", "\xff\xfea\x00=\x001\x00\n\x00", "2030-01-02T03:04:05Z \x1b[1ma\x1b[0m=0.5.3 b=1,234 c=12ms d=7",
		`{"a": NaN, "timestamp": 1e11, "b": "1"}` + "\n{", strings.Repeat("x", 100) + " a = 1 " + strings.Repeat("b=2 ", 30),
	} {
		f.Add([]byte(seed), uint8(2))
	}
	parsers := []*parser{
		parserOf(f, spec.Metrics{}), parserOf(f, spec.Metrics{Format: spec.MetricsJSON}),
		parserOf(f, spec.Metrics{Patterns: []string{`(\w+)\W(\d*)`, `(.)=(.*)`}}),
	}
	f.Fuzz(func(t *testing.T, file []byte, growth uint8) {
		for _, p := range parsers {
			atOnce, slowly := follow(p, file, 64, len(file)), follow(p, file, 64, int(growth)+1)
			if diff := cmp.Diff(atOnce.Reading, slowly.Reading) + cmp.Diff(atOnce.points, slowly.points); diff != "" {
				t.Fatalf("how the bytes arrive matters:\n%s", diff)
			}
			var stored store.Reading
			encoded, err := json.Marshal(atOnce.Reading)
			if err != nil || json.Unmarshal(encoded, &stored) != nil || !cmp.Equal(&stored, atOnce.Reading) {
				t.Fatalf("%+v does not survive being stored: %v", atOnce.Reading, err)
			}
			for _, s := range atOnce.Series {
				for _, point := range atOnce.points[s.Name] {
					_, isNumber := point.Value.Float()
					if !isNumber || point.Value.Compare(s.Max) > 0 || !isNaN(point.Value) && point.Value.Compare(s.Min) < 0 {
						t.Fatalf("%q is no number within %+v", point.Value, s.Metric)
					}
				}
			}
		}
	})
}

func BenchmarkFollow(b *testing.B) {
	run := func(name string, m spec.Metrics, line string) {
		file := bytes.Repeat([]byte(line), 8*window/len(line))
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(file)))
			for p := parserOf(b, m); b.Loop(); {
				follow(p, file, window, len(file))
			}
		})
	}
	const line = "2030-01-02T03:04:05Z INFO epoch 3 of 10 took 12 s, loss=0.12345 acc=0.98765\n"
	run("no metrics", spec.Metrics{}, strings.ReplaceAll(line, "=", ":"))
	run("default", spec.Metrics{}, line)
	run("pattern", spec.Metrics{Patterns: []string{`([\w|-]+)\s*=\s*([+-]?\d*(\.\d+)?)`}}, line)
	run("JSON", spec.Metrics{Format: spec.MetricsJSON}, `{"timestamp": 1893553445, "epoch": 3, "loss": 0.12345, "acc": 0.98765}`+"\n")
}
