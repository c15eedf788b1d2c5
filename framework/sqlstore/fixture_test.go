package sqlstore

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/storetest"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
)

var addFixture = flag.Bool("add-fixture", false, "write the fixture of the current format, which must not have one yet")

// TestFixtures opens a database written in each format there has been. Users have
// such files, so a fixture is never written again or edited to make this pass.
func TestFixtures(t *testing.T) {
	for version := 1; version <= format; version++ {
		name := fmt.Sprint("testdata/format-", version)
		if *addFixture && version == format {
			writeFixture(t, name)
		}
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			s := openAt(t, place(t, contents(t, name+".db")))
			for _, problem := range lostFrom(t, name, s) {
				t.Error(problem)
			}

			checkListings(s)

			running, err := s.Store.Get(t.Context(), store.Ref{UID: "uid-running"})
			s.OK(err)
			storetest.Equal(t, running.Upgraded, version == 1)

			d := s.Adopt(s.Session("successor", "default/running"), "uid-running")
			revision := s.Head("uid-running").Revision
			d.Retry("worker", 1).Resize("worker", 4).Check()
			changes, err := s.Store.Since(t.Context(), "uid-running", revision)
			s.OK(err)
			storetest.Equal(t, []int{len(changes.Tasks), len(changes.Ended.Tasks)}, []int{2, 1})
			s.Drive(storetest.Framework("new")).Resize("worker", 1).Check()
			goOnMeasuringAndSearching(s)
			s.OK(Check(t.Context(), store.Wrap(s.Store)))
			_, err = s.Store.Expire(t.Context(), storetest.Epoch.Add(48*time.Hour))
			s.OK(err)
			storetest.Equal(t, s.Load("uid-finished").Head.Removed, true)
			_, err = s.Store.Load(t.Context(), "uid-removed")
			s.Is(err, store.ErrNotFound)
		})
	}
}

// checkListings requires that a list by kind, which goes by the index, misses nothing.
func checkListings(s *storetest.T) {
	count := func(q store.ListQuery) int {
		page, err := s.Store.List(s.Context(), q)
		s.OK(err)
		return len(page.Objects)
	}
	for _, kind := range []string{spec.KindFramework, spec.KindExperiment} {
		scanned := count(store.ListQuery{WantHead: func(h *store.Head) bool { return h.Kind == kind }})
		indexed := count(store.ListQuery{Conditions: []store.AnyOf{{store.KindTerm(kind)}}})
		if scanned == 0 || indexed != scanned {
			s.Errorf("the index lists %d of the %d objects of kind %s", indexed, scanned, kind)
		}
	}
}

// goOnMeasuringAndSearching adds to the metrics and the Experiment that have every field.
func goOnMeasuringAndSearching(s *storetest.T) {
	reading := s.Collection("uid-every-field").Readings[0]
	points := s.MetricPoints("uid-every-field", reading.AuroraTaskID, "loss", 0)
	next := spec.MetricPoint{Step: points[0].Step + 1, Value: "1"}
	reading.Version++
	s.OK(s.Store.SaveMetrics(s.Context(), "uid-every-field", &reading, map[string][]spec.MetricPoint{"loss": {next}}))
	storetest.Equal(s, s.MetricPoints("uid-every-field", reading.AuroraTaskID, "loss", 0), append(points, next))

	parent, entries := s.Entries("uid-every-trial-field", 0)
	added := []store.Entry{storetest.Entry(2, "second")}
	step := &store.Step{Object: parent.Value, Private: parent.Private, Entries: added}
	s.OK(s.Session("successor", parent.Head.Key).SaveStep(s.Context(), step))
	_, all := s.Entries("uid-every-trial-field", 0)
	storetest.Equal(s, all, append(entries, added...))
}

func writeFixture(t *testing.T, name string) {
	if !missing(name + ".db") {
		t.Fatalf("%s.db is there already", name)
	}
	path := newPath(t)
	s := openAt(t, path)
	populate(s)
	s.OK(s.Store.Close())
	must(t, os.WriteFile(name+".db", contents(t, path), 0o644))
	must(t, os.WriteFile(name+".json", dump(openAt(t, path)), 0o644))
}

func populate(s *storetest.T) {
	s.Drive(storetest.FilledFramework("every-field")).Fill().Complete(storetest.Epoch).Save()
	reading := storetest.Filled[store.Reading](7)
	reading.Version = 1
	s.OK(s.Store.SaveMetrics(s.Context(), "uid-every-field", &reading, map[string][]spec.MetricPoint{"loss": storetest.Filled[[]spec.MetricPoint](8)}))

	f := storetest.Framework("running", storetest.File("train.py", "print(1)\n"), storetest.File("empty", ""))
	f.Spec.TaskRoles[0].TaskNumber = new(3)
	d := s.Drive(f).Resize("worker", 3).Retry("worker", 0).Restart().Resize("worker", 3)
	d.Task("worker", 2).AttemptStatus.CompletionStatus = &spec.CompletionStatus{
		Code: spec.CodeLost, Phrase: "Lost", Type: spec.CompletionType{Name: spec.TypeFailed, Attributes: []spec.Attribute{spec.Transient}},
	}
	d.Retry("worker", 2).Save()
	d.Framework.Status.State = spec.StateAttemptRunning
	d.AddJob("running.first").State = record.Launched
	d.AddJob("running.second").FirstIndex = 2
	d.Jobs[1].Instances = "o"
	task := d.Task("worker", 0)
	task.State, task.AttemptStatus.AuroraJob, task.AttemptStatus.Host = spec.StateAttemptRunning, "running.first", "agent-0"
	d.Save()

	f = storetest.Measured("finished")
	f.Spec.RunPolicy.TTLSecondsAfterFinished = new(86400)
	d = s.Drive(f).Resize("worker", 1).Complete(storetest.Epoch.Add(time.Minute))
	d.Attempt().CompletionStatus = &spec.CompletionStatus{Phrase: "Succeeded", Type: spec.CompletionType{Name: spec.TypeSucceeded}}
	d.Save()
	s.OK(s.Measure("uid-finished", "first", 1, storetest.Points(1, 2)))
	s.OK(s.Measure("uid-finished", "first", 2, storetest.Points(3, 3)))
	s.OK(s.Measure("uid-finished", "second", 1, storetest.Points(1, 1)))
	s.OK(s.Store.CloseCollection(s.Context(), "uid-finished"))

	s.Drive(storetest.Framework("removed")).Resize("worker", 1).Complete(storetest.Epoch).Save()
	s.OK(s.Store.Remove(s.Context(), "uid-removed", storetest.Epoch))
	s.OK(s.Put(storetest.Framework("submitted")))
	requests := storetest.Filled[store.Requests](9)
	s.OK(s.Submit("default/submitted", &store.Submission{Requests: requests}))

	again := storetest.Framework("twice")
	s.Drive(again).Complete(storetest.Epoch).Save()
	again.Metadata.UID = "uid-twice-again"
	s.OK(s.Submit(again.Key(), &store.Submission{Object: again, KeptRuns: 3}))

	s.FilledParent("every-trial-field")
	tuned := s.Parent(storetest.Experiment("tuned", storetest.File("train.py", "print(2)\n")))
	tuned.Launch(storetest.Framework("tuned-1"))
	s.OK(s.Put(storetest.Experiment("untuned")))
	s.OK(s.Store.Remove(s.Context(), "uid-untuned", storetest.Epoch))

	stage := spec.Stage{Name: "first", Template: spec.TemplateOf(storetest.Framework("stage"))}
	stage.Template.Framework.APIVersion, stage.Template.Framework.Kind = spec.APIVersion, spec.KindFramework
	s.OK(s.Put(&spec.Pipeline{
		APIVersion: spec.APIVersion, Kind: spec.KindPipeline, Metadata: storetest.Framework("staged").Metadata,
		Spec: spec.PipelineSpec{Stages: []spec.Stage{stage}}, Status: storetest.Filled[spec.PipelineStatus](10),
	}))
	s.OK(s.Put(&spec.Schedule{
		APIVersion: spec.APIVersion, Kind: spec.KindSchedule, Metadata: storetest.Framework("nightly").Metadata,
		Spec: spec.ScheduleSpec{Schedule: "0 3 * * *", TimeZone: "UTC", Template: stage.Template}, Status: storetest.Filled[spec.ScheduleStatus](11),
	}))
	s.OK(s.Store.AddToken(s.Context(), storetest.Filled[store.Token](12)))

	session := s.Session("server", store.ServeClaim("east"))
	root := queue.Status{Path: "root", Line: []queue.Wait{{ID: "uid-submitted", Queue: "root", Position: 1, Since: storetest.Epoch}}}
	s.OK(session.PublishQueues(s.Context(), "east", &queue.Config{Root: queue.Queue{Name: "root"}}, root))
	fence := store.Fence{Cluster: "east", Role: "www-data", Environment: "devel", Name: "running.lost", Due: storetest.Epoch}
	s.OK(d.Session.AddFence(s.Context(), "default/finished", fence))
}

// retired matches the one field that was dropped on purpose: metrics are now read as UTF-8 only.
var retired = regexp.MustCompile(`^\S*\.Readings\[\d+\]\.\w+\.encoding is <nil>`)

// lostFrom lists what a fixture's JSON has and the store does not give.
func lostFrom(t *testing.T, name string, s *storetest.T) []string {
	return slices.DeleteFunc(lacking(t, contents(t, name+".json"), dump(s)), retired.MatchString)
}

// lacking lists what one JSON text has and another lacks. The other may have more fields.
func lacking(t *testing.T, wantText, gotText []byte) (problems []string) {
	var compare func(path string, want, got any)
	compare = func(path string, want, got any) {
		switch want := want.(type) {
		case map[string]any:
			object, _ := got.(map[string]any)
			for name := range want {
				compare(path+"."+name, want[name], object[name])
			}
		case []any:
			list, _ := got.([]any)
			compare(path+".length", len(want), len(list))
			for i := range min(len(want), len(list)) {
				compare(fmt.Sprintf("%s[%d]", path, i), want[i], list[i])
			}
		default:
			if want != got {
				problems = append(problems, fmt.Sprintf("%s is %v, want %v", path, got, want))
			}
		}
	}
	var want, got any
	must(t, json.Unmarshal(wantText, &want))
	must(t, json.Unmarshal(gotText, &got))
	compare("", want, got)
	return problems
}

func TestLackingAllowsOnlyNewFields(t *testing.T) {
	for got, want := range map[string][]string{
		`{"a": [{"b": 1, "new": 2}], "newer": 3}`: nil,
		`{"a": [{"b": 2}]}`:                       {".a[0].b is 2, want 1"},
		`{"a": [{"renamed": 1}]}`:                 {".a[0].b is <nil>, want 1"},
		`{"a": [{"b": 1}, {"b": 1}]}`:             {".a.length is 2, want 1"},
	} {
		storetest.Equal(t, lacking(t, []byte(`{"a": [{"b": 1}]}`), []byte(got)), want)
	}
}
