package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
)

// object is the path of one object. The name may end in "@uid" or "#run".
const object = "/objects/{namespace}/{name}"

var errNoObject = invalid(errors.New("its body must be an object, as JSON"))

// The verbs that submit.
var (
	Submit = keyed(call("submit", "POST /objects", MaySubmit, "Submit an object",
		func(ctx context.Context, r *Request, in SubmitInput) (Object, error) {
			if in.Body.Value == nil {
				return Object{}, errNoObject
			}
			return r.Submit(ctx, in, r.Key)
		}))
	SubmitAll = keyed(call("submitAll", "POST /batches", MaySubmit, "Submit up to 100 Frameworks that have no files, all or none", submitBatch))
	Manifest  = keyed(call("submitManifest", "POST /manifests", MaySubmit, "Submit or plan all that a manifest runs",
		func(ctx context.Context, r *Request, in ManifestInput) (ManifestResult, error) {
			return r.Manifest(ctx, r, in)
		}))
	Check = call("check", "POST /check", MaySubmit, "Say whether a submission would be refused",
		func(ctx context.Context, r *Request, in Body[Submitted]) (Nothing, error) {
			if in.Body.Value == nil {
				return Nothing{}, errNoObject
			}
			return Nothing{}, r.Service.Check(ctx, in.Body.Value)
		})
	Diff = call("diff", "POST /diff", MaySubmit, "List the fields in which an object differs from what was last submitted",
		func(ctx context.Context, r *Request, in Body[Submitted]) ([]spec.Difference, error) {
			if in.Body.Value == nil {
				return nil, errNoObject
			}
			return r.Service.Diff(ctx, in.Body.Value)
		})
	MakePlan = call("plan", "POST /plan", MaySubmit, "Say what a submission would do",
		func(ctx context.Context, r *Request, in PlanInput) (Plan, error) {
			if in.Body.Value == nil {
				return Plan{}, errNoObject
			}
			plan, err := r.Service.Plan(ctx, in.Body.Value, in.PlanOptions)
			switch {
			case err != nil:
				return Plan{}, err
			case plan.Refusal != nil:
				return Plan{*plan, ErrorOf(plan.Refusal)}, nil
			}
			return Plan{Plan: *plan}, nil
		})
	Retry = change("retry", "POST "+object+"/retry", MayChange, "Run again what has failed, with a mended object if one is given",
		func(ctx context.Context, r *Request, in RetryInput) (*service.RetryPlan, error) {
			options := service.RetryOptions{DryRun: in.DryRun, RequestKey: in.RequestKey, PlannedAgainst: in.PlannedAgainst}
			if !in.DryRun && (in.Body.Value == nil || in.Body.Value.Meta().RequestKey == "") {
				options.RequestKey = cmp.Or(in.RequestKey, r.Key)
			}
			return r.Service.Retry(service.WithKeptRuns(ctx, in.KeptRuns), r.Name, in.Body.Value, options)
		})
	MissingFiles = call("missingFiles", "POST /files/missing", AnyUser, "Say which of some SHA-256 sums the user has yet to upload",
		func(ctx context.Context, r *Request, in Body[[]string]) ([]string, error) {
			return r.Service.MissingFiles(ctx, in.Body)
		})
	PutFile = call("putFile", "PUT /files/{sha256}", AnyUser, "Upload a file, which an object can then name by its sum",
		func(ctx context.Context, r *Request, in Body[io.Reader]) (Nothing, error) {
			return Nothing{}, r.Service.PutFile(ctx, r.Name, in.Body)
		})
)

// Submit stores an object, and logs that. The key stands in for a RequestKey if the object has none.
func (r *Request) Submit(ctx context.Context, in SubmitInput, key string) (stored Object, err error) {
	given := in.Body.Value
	given.Meta().RequestKey = cmp.Or(given.Meta().RequestKey, key)
	switch ctx := service.WithKeptRuns(ctx, in.KeptRuns); {
	case in.Create:
		stored.Value, err = r.Service.Create(ctx, given)
	case in.TakeUp:
		stored.Value, err = service.TakeUp(ctx, r.Service, given)
	default:
		stored.Value, err = r.Service.Submit(ctx, given)
	}
	if err != nil {
		r.LogChange(ctx, given.Key(), err)
		return Object{}, err
	}
	meta := stored.Value.Meta()
	r.LogChange(ctx, meta.Key(), nil, "run", meta.Run, "generation", meta.Generation)
	return stored, nil
}

// GiveKey makes a RequestKey from the request's key and an object's index among those that it submits, unless the object has one.
func (r *Request) GiveKey(object spec.Object, index int) {
	if meta := object.Meta(); meta.RequestKey == "" && r.Key != "" {
		meta.RequestKey = fmt.Sprint(r.Key, "/", index+1)
	}
}

func submitBatch(ctx context.Context, r *Request, in BatchInput) ([]Object, error) {
	var batch []spec.Object
	for i, given := range in.Body {
		if given.Value == nil {
			return nil, invalid(errors.New("its body must be a list of objects, as JSON"))
		}
		r.GiveKey(given.Value, i)
		batch = append(batch, given.Value)
	}
	stored, err := service.SubmitBatch(service.WithKeptRuns(ctx, in.KeptRuns), r.Service, batch, in.SubmitOptions)
	if err != nil {
		r.LogChange(ctx, "", err)
	}
	for _, o := range stored {
		r.LogChange(ctx, o.Key(), nil, "run", o.Meta().Run, "generation", o.Meta().Generation)
	}
	return objectsOf(stored), err
}

// The verbs that read.
var (
	GetInfo = call("info", "GET /info", AnyUser, "Describe the server, and who it takes the caller for",
		func(ctx context.Context, r *Request, _ Nothing) (Info, error) {
			info := r.Info
			info.User, info.Aurora.Role = r.User, r.User.Name
			// A scheduler that is away must not keep people from signing in. Each submission is judged by itself.
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			info.OwnAccount, _ = service.RunsAsOwnAccount(ctx, r.Service)
			return info, nil
		})
	List = call("list", "GET /objects", AnyUser, "List the summaries of latest runs, a page at a time",
		func(ctx context.Context, r *Request, in service.ListOptions) (Page, error) {
			in.Limit = min(cmp.Or(in.Limit, r.PageSize), r.PageSize)
			page, err := r.Service.List(ctx, in)
			listed, err := partial(page.Objects, err)
			return Page{listed.Objects, page.Continue, page.Cursor, listed.Error}, err
		})
	Get = call("get", "GET "+object, MayRead, "Read an object, with the status of every task",
		func(ctx context.Context, r *Request, _ Nothing) (o Object, err error) {
			o.Value, err = r.Service.Get(ctx, r.Name)
			return o, err
		})
	GetNotable = call("getNotable", "GET "+object+"/notable", MayRead, "Read an object with only the tasks that wait or have failed",
		func(ctx context.Context, r *Request, _ Nothing) (o Object, err error) {
			o.Value, err = r.Service.GetNotable(ctx, r.Name)
			return o, err
		})
	Summary = call("summary", "GET "+object+"/summary", MayRead, "Read an object without its tasks",
		func(ctx context.Context, r *Request, _ Nothing) (o Object, err error) {
			o.Value, err = r.Service.Summary(ctx, r.Name)
			return o, err
		})
	Runs = call("runs", "GET "+object+"/runs", MayRead, "List the runs of a name that are kept",
		func(ctx context.Context, r *Request, _ Nothing) (Objects, error) {
			return partial(r.Service.Runs(ctx, r.Name))
		})
	History = call("history", "GET "+object+"/history", MayRead, "Read the ended attempts of a Framework, or of one of its tasks",
		func(ctx context.Context, r *Request, in HistoryInput) (spec.History, error) {
			switch {
			case in.Index != nil:
				return r.Service.TaskHistory(ctx, r.Name, in.TaskRole, *in.Index)
			case in.TaskRole != "":
				return spec.History{}, invalid(errors.New("a taskRole needs an index"))
			}
			return r.Service.History(ctx, r.Name)
		})
	Endpoints = call("endpoints", "GET "+object+"/endpoints", MayRead, "List the addresses of a Framework's healthy tasks",
		func(ctx context.Context, r *Request, in EndpointsInput) ([]service.Endpoint, error) {
			return r.Service.Endpoints(ctx, r.Name, in.TaskRole)
		})
	Processes = call("processes", "GET "+object+"/processes", MayRead, "List the processes of a Framework's tasks",
		func(ctx context.Context, r *Request, in service.TaskSelector) ([]service.TaskProcesses, error) {
			return r.Service.Processes(ctx, r.Name, in)
		})
	Metrics = call("metrics", "GET "+object+"/metrics", MayRead, "Read a Framework's metrics so far",
		func(ctx context.Context, r *Request, _ Nothing) (*spec.MetricsStatus, error) {
			return r.Service.Metrics(ctx, r.Name)
		})
	MetricPoints = call("metricPoints", "GET "+object+"/metrics/points", MayRead, "List the values of one metric",
		func(ctx context.Context, r *Request, in PointsInput) (points []spec.MetricPoint, _ error) {
			for point, err := range r.Service.MetricPoints(ctx, r.Name, in.AuroraTaskID, in.Metric) {
				if err != nil {
					return nil, err
				}
				points = append(points, point)
			}
			return points, nil
		})
	Trials = call("trials", "GET "+object+"/trials", MayRead, "List an Experiment's trials",
		func(ctx context.Context, r *Request, _ Nothing) ([]spec.Trial, error) {
			return r.Service.Trials(ctx, r.Name)
		})
	Queues = call("queues", "GET /queues", AnyUser, "Read the queues of every cluster",
		func(ctx context.Context, r *Request, _ Nothing) ([]service.QueueTree, error) {
			return r.Service.Queues(ctx)
		})
	Fetch = download("fetch", "GET "+object+"/file", MayRead, "Download a file from a task's sandbox",
		func(ctx context.Context, r *Request, in FetchInput) error {
			_, err := r.Service.Fetch(ctx, r.Name, in.TaskSelector, in.Path, r.File)
			return err
		})
	Report = download("report", "GET "+object+"/report", MayRead, "Download the report of a run",
		func(ctx context.Context, r *Request, in ReportInput) error {
			return r.Report(ctx, r.Name, cmp.Or(in.Format, "html"), r.File)
		})
)

// The verbs that follow.
var (
	Watch = stream("watch", "GET /watch", AnyUser, "Follow the changes to many objects",
		func(ctx context.Context, r *Request, in service.WatchOptions, emit emitter[Change]) error {
			return relay(service.WatchShared(ctx, r.Service, in), emit, func(c service.Change) (Change, string) {
				item, cursor := changeOf(c)
				if c.Object != nil && cursor != "" {
					item.Object.last = &r.watched
				}
				return item, cursor
			})
		})
	Track = stream("track", "GET "+object+"/track", MayRead, "Follow the summary of one run",
		func(ctx context.Context, r *Request, in TrackInput, emit emitter[Change]) error {
			return relay(r.Service.Track(ctx, r.Name), emit, in.changes())
		})
	WatchEvents = stream("events", "GET "+object+"/events", MayRead, "Follow a Framework's tasks",
		func(ctx context.Context, r *Request, in Resumable, emit emitter[Events]) error {
			return service.About(r.Service, r.Name, service.EventsAfter(ctx, r.Service, r.Name, in.After, func(batch []service.Event, cursor string) bool {
				return emit(eventsOf(batch), cursor)
			}))
		})
	WatchTrials = stream("watchTrials", "GET "+object+"/trials/watch", MayRead, "Follow an Experiment's trials",
		func(ctx context.Context, r *Request, in Resumable, emit emitter[service.TrialEvent]) error {
			return service.TrialsAfter(ctx, r.Service, r.Name, in.After, emit)
		})
	WatchEndpoints = stream("watchEndpoints", "GET "+object+"/endpoints/watch", MayRead, "Follow the addresses of healthy tasks, beginning with all of them",
		func(ctx context.Context, r *Request, in EndpointsInput, emit emitter[service.EndpointChange]) error {
			return relay(r.Service.WatchEndpoints(ctx, r.Name, in.TaskRole), emit, func(c service.EndpointChange) (service.EndpointChange, string) { return c, "" })
		})
	Logs       = stream("logs", "GET "+object+"/logs", MayRead, "Read or follow the output of a Framework's tasks", logs)
	LogsByForm = inBody(stream("logsByForm", "POST "+object+"/logs", MayRead, "Read output with a cursor that is too long for a URL", logs))

	Wait = stream("wait", "GET "+object+"/wait", MayRead, "Wait until an object has finished",
		func(ctx context.Context, r *Request, _ Nothing, emit emitter[Object]) error {
			final, err := r.Service.Wait(ctx, r.Name)
			return conclude(emit, Object{Value: final}, final != nil, err)
		})
	WaitForUpdate = stream("waitForUpdate", "GET "+object+"/update/wait", MayRead, "Wait until no update, restart or rollback is under way",
		func(ctx context.Context, r *Request, _ Nothing, emit emitter[*spec.Framework]) error {
			f, err := r.Service.WaitForUpdate(ctx, r.Name)
			return conclude(emit, f, f != nil, err)
		})
	WaitMetrics = stream("waitMetrics", "GET "+object+"/metrics/wait", MayRead, "Wait until a Framework's metrics are in",
		func(ctx context.Context, r *Request, _ Nothing, emit emitter[*spec.MetricsStatus]) error {
			metrics, err := r.Service.WaitMetrics(ctx, r.Name)
			return conclude(emit, metrics, metrics != nil, err)
		})
)

func inBody[In, Item any](s Stream[In, Item]) Stream[In, Item] {
	s.QueryInBody = true
	return s
}

func logs(ctx context.Context, r *Request, in LogsInput, emit emitter[LogLine]) error {
	for line, err := range service.ReadLogs(ctx, r.Service, r.Name, in.LogQuery, in.Joined) {
		item, cursor := logLineOf(line)
		if unread, ok := errors.AsType[*service.LogError](err); ok && ctx.Err() == nil {
			item.LogOrigin, item.Error = unread.LogOrigin, ErrorOf(unread.Err)
		} else if err != nil {
			return err
		}
		if !emit(item, cursor) {
			break
		}
	}
	return nil
}

// The verbs that change.
var (
	Stop = change("stop", "POST "+object+"/stop", MayChange, "End an object's tasks",
		func(ctx context.Context, r *Request, in Body[StopInput]) (Nothing, error) {
			return Nothing{}, r.Service.StopWithReason(ctx, r.Name, in.Body.Reason)
		})
	Delete   = change("delete", "DELETE "+object, MayChange, "Stop an object and remove it", byName((*service.Service).Delete))
	Forget   = change("forget", "POST "+object+"/forget", MayChange, "Remove an object without a word to its cluster", byName((*service.Service).Forget))
	Suspend  = change("suspend", "POST "+object+"/suspend", MayChange, "Suspend a Framework or a Schedule", byName((*service.Service).Suspend))
	Resume   = change("resume", "POST "+object+"/resume", MayChange, "Resume a Framework or a Schedule", byName((*service.Service).Resume))
	Rollback = change("rollback", "POST "+object+"/rollback", MayChange, "Give a Framework's tasks their previous spec", byName((*service.Service).Rollback))

	Scale = change("scale", "POST "+object+"/scale", MayChange, "Set the number of a Framework's tasks, or how many run at once",
		func(ctx context.Context, r *Request, in Body[service.ScaleOptions]) (Nothing, error) {
			return Nothing{}, r.Service.ScaleWith(ctx, r.Name, in.Body)
		})
	Restart = change("restart", "POST "+object+"/restart", MayChange, "Replace a Framework's tasks",
		func(ctx context.Context, r *Request, in Body[service.RestartOptions]) (Nothing, error) {
			return Nothing{}, r.Service.Restart(ctx, r.Name, in.Body)
		})
	Trigger = change("trigger", "POST "+object+"/trigger", MayChange, "Fire a Schedule now",
		func(ctx context.Context, r *Request, _ Nothing) (spec.Firing, error) {
			return r.Service.Trigger(ctx, r.Name)
		})
	SetQueues = change("setQueues", "PUT /queues", AdminOnly, "Replace the configuration of this server's queues",
		func(ctx context.Context, r *Request, in Body[*queue.Config]) (Nothing, error) {
			if in.Body == nil {
				return Nothing{}, invalid(errors.New("its body must be a configuration, as JSON"))
			}
			return Nothing{}, r.Service.SetQueues(ctx, *in.Body)
		})
	GC = change("gc", "POST /gc", AnyUser, "Remove old runs",
		func(ctx context.Context, r *Request, in GCInput) (Objects, error) {
			age, err := time.ParseDuration(cmp.Or(in.OlderThan, "0"))
			if err != nil {
				return Objects{}, invalid(fmt.Errorf("olderThan must be a duration such as 720h, not %.24q", in.OlderThan))
			}
			options := service.GCOptions{Selector: in.Selector, KeptRuns: in.KeptRuns, OlderThan: age, Latest: in.Latest, DryRun: in.DryRun}
			result, err := r.Service.GC(ctx, options)
			return partial(result.Runs, err)
		})
)

func byName(verb func(*service.Service, context.Context, string) error) handler[Nothing, Nothing] {
	return func(ctx context.Context, r *Request, _ Nothing) (Nothing, error) {
		return Nothing{}, verb(r.Service, ctx, r.Name)
	}
}
