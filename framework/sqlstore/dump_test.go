package sqlstore

import (
	"encoding/json"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/kind"
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/storetest"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
)

// storeDump is all that can be read from a fixture. Its shape is that of the JSON files in testdata, so fields can only be added.
type storeDump struct {
	Listed                  []string
	Unfinished, Uncollected []store.Head
	Fences                  []fenceDump
	Boards                  []boardDump
	NextExpiry              time.Time
	Frameworks              []frameworkDump
	Experiments             struct {
		Listed     []experimentDump
		Unfinished []store.Head
		Removed    experimentDump
		Trials     map[string][]json.RawMessage
		Files      map[string]map[string][]byte
	}
	Runs []runDump
	// Others are the Pipelines and the Schedules.
	Others []spec.Object
	Tokens []store.Token
}

type runDump struct {
	Head     store.Head
	KeptRuns int
	Requests store.Requests
}

type fenceDump struct {
	Cluster, Role, Environment, Name string
	Due                              time.Time
}

type boardDump struct {
	Cluster string
	Content []byte
}

type frameworkDump struct {
	Snapshot struct {
		store.Head
		Record *record.Record
	}
	Recent struct {
		store.Head
		// Framework is left empty, since Snapshot has it.
		Framework spec.Framework
		Digest    string
		Tasks     []*spec.TaskAttempt
		Ended     spec.History
	}
	History spec.History
	Files   map[string][]byte
	Metrics *store.Collection
	Points  [][]spec.MetricPoint
}

type experimentDump struct {
	store.Head
	Experiment spec.Experiment
	Ledger     json.RawMessage
	Digest     string
}

func isOther(h store.Head) bool { return h.Kind == spec.KindPipeline || h.Kind == spec.KindSchedule }

// dump returns the storeDump, as JSON, of a store that populate has filled.
func dump(s *storetest.T) []byte {
	var all storeDump
	all.Experiments.Trials, all.Experiments.Files = map[string][]json.RawMessage{}, map[string]map[string][]byte{}
	page, err := s.Store.List(s.Context(), store.ListQuery{})
	s.OK(err)
	for _, o := range page.Objects {
		if isOther(o.Head) {
			all.Others = append(all.Others, o.Value)
		} else {
			all.addListed(s, o)
		}
	}
	all.Tokens, err = s.Store.Tokens(s.Context())
	s.OK(err)
	active, err := s.Store.Active(s.Context())
	s.OK(err)
	for _, h := range active.Heads {
		switch {
		case isOther(h):
		case h.Kind == spec.KindExperiment:
			all.Experiments.Unfinished = append(all.Experiments.Unfinished, h)
		case h.Finished:
			all.Uncollected = append(all.Uncollected, h)
		default:
			all.Unfinished = append(all.Unfinished, h)
		}
	}
	fences, err := s.Store.DueFences(s.Context(), "east", storetest.Epoch)
	s.OK(err)
	for _, fence := range fences {
		all.Fences = append(all.Fences, fenceDump(fence))
	}
	all.Boards, all.NextExpiry = dumpBoards(s), s.Head("uid-every-field").Expires
	for _, uid := range []string{"uid-every-field", "uid-running", "uid-finished", "uid-removed", "uid-submitted"} {
		all.Frameworks = append(all.Frameworks, dumpFramework(s, uid))
	}
	removed, _ := s.Entries("uid-untuned", 0)
	all.Experiments.Removed = dumpExperiment(removed)
	text, err := json.MarshalIndent(all, "", " ")
	s.OK(err)
	return append(text, '\n')
}

func (all *storeDump) addListed(s *storetest.T, o *store.Object) {
	runs, err := s.Store.Runs(s.Context(), o.Head.Key)
	s.OK(err)
	for _, run := range runs {
		all.Runs = append(all.Runs, runDump{run.Head, run.KeptRuns, run.Requests})
	}
	if o.Head.Kind == spec.KindFramework {
		all.Listed = append(all.Listed, o.Head.Key)
		return
	}
	e, uid := &all.Experiments, o.Head.UID
	e.Listed, e.Files[uid] = append(e.Listed, dumpExperiment(o)), map[string][]byte{}
	_, entries := s.Entries(uid, 0)
	for _, entry := range entries {
		e.Trials[uid] = append(e.Trials[uid], entry.Data)
	}
	for _, file := range kind.Of(o.Value).Files {
		e.Files[uid][file.SHA256], err = s.Store.File(s.Context(), uid, file.SHA256)
		s.OK(err)
	}
}

func dumpExperiment(o *store.Object) experimentDump {
	e := *o.Value.(*spec.Experiment)
	e.APIVersion, e.Kind = "", "" // which are not stored
	return experimentDump{Head: o.Head, Experiment: e, Ledger: o.Private, Digest: o.Digest}
}

func dumpBoards(s *storetest.T) (boards []boardDump) {
	configs, err := s.Store.QueueConfigs(s.Context(), "", nil)
	s.OK(err)
	published, err := s.Store.Queues(s.Context())
	s.OK(err)
	for _, q := range published {
		content, err := json.Marshal(struct {
			Config queue.Config `json:"config,omitzero"`
			Root   queue.Status `json:"root,omitzero"`
		}{*configs[q.Cluster], q.Root})
		s.OK(err)
		boards = append(boards, boardDump{q.Cluster, content})
	}
	return boards
}

func dumpFramework(s *storetest.T, uid string) frameworkDump {
	ctx, snapshot := s.Context(), s.Load(uid)
	f := frameworkDump{Files: map[string][]byte{}, Metrics: s.Collection(uid)}
	f.Snapshot.Head, f.Snapshot.Record = snapshot.Head, snapshot.Record
	recent, err := s.Store.Since(ctx, uid, snapshot.Head.Revision-1)
	s.OK(err)
	f.Recent.Head, f.Recent.Digest, f.Recent.Tasks, f.Recent.Ended = recent.Head, recent.Digest, recent.Tasks, recent.Ended
	f.History, err = s.Store.History(ctx, uid, store.TaskFilter{})
	s.OK(err)
	for _, file := range snapshot.Record.Framework.Spec.TaskRoles[0].Task.Files {
		f.Files[file.Path], err = s.Store.File(ctx, uid, file.SHA256)
		s.OK(err)
	}
	for _, r := range f.Metrics.Readings {
		f.Points = append(f.Points, s.MetricPoints(uid, r.AuroraTaskID, "loss", 0))
	}
	return f
}
