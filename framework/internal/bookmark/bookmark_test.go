package bookmark

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"testing"
)

func worker(index int) Attempt {
	return Attempt{Task: Task{Role: "worker", Generation: 1, Index: index}}
}

func parse(t *testing.T, cursor string) *Bookmark {
	t.Helper()
	b, err := Parse(cursor)
	if err != nil {
		t.Fatalf("%q: %v", cursor, err)
	}
	return b
}

func TestEveryCursorKeepsWhatWasSoWhenItWasMade(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	b, model := &Bookmark{Header: Header{Run: 2, Framework: 1 << 31, Query: 7, Tail: 5}}, map[Attempt][2]int64{}
	var checks []func()
	for step := range 1500 {
		a := worker(random.IntN(60))
		a.FrameworkAttempt, a.ID = random.IntN(2), random.IntN(2)
		if random.IntN(3) == 0 {
			b.Close(a)
			delete(model, a)
			continue
		}
		at, stream := Position{Process: "main", Offsets: model[a]}, random.IntN(2)
		cursorAt, cursor := b.Lines(a, at, stream), ""
		for range 1 + random.IntN(20) {
			at.Offsets[stream] += int64(random.IntN(2))
			cursor = cursorAt(at.Offsets[stream])
		}
		b.Move(a, at)
		model[a] = at.Offsets
		if step%10 != 0 {
			continue
		}
		want := fmt.Sprint(model)
		checks = append(checks, func() {
			read, got := parse(t, cursor), map[Attempt][2]int64{}
			for i := range 240 {
				a := worker(i / 4)
				a.FrameworkAttempt, a.ID = i%2, i/2%2
				if p, open := read.Progress(a); open {
					got[a] = p.Positions[0].Offsets
				}
			}
			if fmt.Sprint(got) != want || read.Header != b.Header {
				t.Fatalf("step %d gave %v, want %s", step, got, want)
			}
		})
	}
	for _, check := range checks {
		check()
	}
}

// reading returns a Bookmark of tasks that have each written something, and are still running unless they have ended.
func reading(tasks int, ended bool) *Bookmark {
	b, random := new(Bookmark), rand.New(rand.NewPCG(1, 2))
	for i := range tasks {
		b.Move(worker(i), Position{Process: "main", Offsets: [2]int64{random.Int64N(1 << 20), random.Int64N(100)}})
		if ended {
			b.Close(worker(i))
		}
	}
	return b
}

func TestOnlyRunningTasksTakeRoomAndALineCostsTheSameWithAnyNumber(t *testing.T) {
	const tasks, lines = 5000, 20_000
	if size := len(reading(tasks, true).Cursor()); size > 40 {
		t.Errorf("%d tasks that have been read take %d bytes", tasks, size)
	}
	b := reading(tasks, false)
	cursorAt, longest := b.Lines(worker(9), Position{Process: "main"}, 0), 0
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for i := range int64(lines) {
		longest = max(longest, len(cursorAt(80*i)))
	}
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / lines; longest > 11*tasks || each > 300 {
		t.Errorf("with %d running tasks a cursor has up to %d bytes, and a line allocates %d", tasks, longest, each)
	}
}

func TestEarlierFrameworkAttemptsAreForgottenUnlessOpen(t *testing.T) {
	b, later := reading(2, false), worker(0)
	b.Close(worker(0))
	b.Reach(1)
	later.FrameworkAttempt = 1
	b = parse(t, b.Cursor())
	if b.Wants(worker(0)) || !b.Wants(worker(1)) || !b.Wants(later) || len(b.spans) != 1 {
		t.Errorf("it has %+v", b.spans)
	}
	if lost := b.Retain([]Attempt{later}); lost == nil || *lost != worker(1) || b.Wants(worker(1)) {
		t.Errorf("it has lost %v, and has %+v", lost, b.spans)
	}
}

func TestAChangedCursorIsRefused(t *testing.T) {
	cursor := reading(3, false).Lines(worker(1), Position{Process: "main"}, 1)(80)
	for i := range cursor {
		if _, err := Parse(cursor[:i] + string(cursor[i]^1) + cursor[i+1:]); err == nil {
			t.Errorf("a change at %d of %q was accepted", i, cursor)
		}
		if _, err := Parse(cursor[:i]); err == nil && cursor[i] != '.' {
			t.Errorf("a cut at %d of %q was accepted", i, cursor)
		}
	}
}

// The checksums are right, so that the fuzzer gets past them.
func FuzzParse(f *testing.F) {
	var whole, changes encoder
	whole.header(Header{})
	whole.spans(reading(3, false).spans)
	changes.spans(reading(1, true).spans)
	f.Add([]byte(whole), []byte(changes), []byte{1, 0, 0, 1, 80})
	f.Fuzz(func(t *testing.T, whole, changes, line []byte) {
		var w writer
		w.add(wholePart, whole)
		w.add(changesPart, changes)
		w.add(linePart, line)
		if b, err := Parse(w.String()); err == nil {
			b.Retain([]Attempt{worker(1)})
			if again, err := Parse(b.Cursor()); err == nil && !reflect.DeepEqual(again.spans, b.spans) {
				t.Errorf("%+v came back as %+v", b.spans, again.spans)
			}
		}
	})
}

// BenchmarkLines reads ten lines of each running task in turn. An operation is one line.
func BenchmarkLines(b *testing.B) {
	for _, tasks := range []int{1, 100, 10_000} {
		b.Run(fmt.Sprint(tasks, "-tasks"), func(b *testing.B) {
			mark, size := reading(tasks, false), 0
			var cursorAt func(int64) string
			for i := 0; b.Loop(); i++ {
				if a := worker(i / 10 % tasks); i%10 == 0 {
					progress, _ := mark.Progress(a)
					progress.Positions[0].Offsets[0] += 800
					cursorAt = mark.Lines(a, progress.Positions[0], 0)
				}
				size = max(size, len(cursorAt(int64(i))))
			}
			b.ReportMetric(float64(size), "cursor-bytes")
		})
	}
}
