package framework

import (
	"context"

	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Service has the verbs that work on every kind of [Object]. A Controller's methods of the same
// names are these, for Frameworks alone.
//
//	Submit, SubmitAll, Create                     submit
//	Start, Run, Adopt, Serve                      submit and drive
//	Retry                                         run again what has failed
//	Check, Diff, Plan                             try a submission
//	Get, Summary, Runs, List, Wait, Track, Watch  read and follow
//	GetNotable, Events, History, TaskHistory      follow a Framework's tasks
//	Endpoints, WatchEndpoints                     find those that are healthy
//	Processes, Logs, Fetch                        read from their sandboxes
//	Metrics, MetricPoints, WaitMetrics            read its metrics
//	Trials, WatchTrials                           read an Experiment's trials
//	Stop, StopWithReason, Delete, Forget          end
//	Suspend, Resume, Scale                        change
//	Restart, Rollback, WaitForUpdate              replace its tasks
//	Trigger                                       fire a Schedule
//	Queues, SetQueues, GC                         operate
//	CreateToken, Tokens, RevokeToken              let users in
//	Authenticate                                  learn whose a token is
//	MissingFiles, PutFile                         upload files by their hash
//
// The Controller's Service reads, stops and deletes objects of any kind, but submits and drives only
// Frameworks. That of an experiment.Runner does so for Experiments too, and With adds other kinds to either.
type Service = service.Service

// Kind is a kind of object that a Service's With adds. Each is in a package of its own, so a program links only those that it uses.
type Kind = service.Extension

// Service returns the Controller's Service, which ends when the Controller is closed.
func (c *Controller) Service() *Service { return c.service }

type (
	// Selector chooses among objects by kind, namespace, name, labels, user, owner and whether they have finished.
	Selector = service.Selector
	// ListOptions are a Selector, a Limit on the page, and the Continue of the page before.
	ListOptions = service.ListOptions
	// Page has some Objects, a Continue for the next page, and a Cursor from which to watch.
	Page = service.Page
	// WatchOptions are a Selector, and the cursor After which to resume.
	WatchOptions = service.WatchOptions
	// Change is one thing that the Service's Watch reports: its Type, the Object and a Cursor.
	Change = service.Change
	// ChangeType says what a Change reports. Ignore types that you do not know.
	ChangeType = service.ChangeType
	// TrialEvent is one thing that the Service's WatchTrials reports: the Experiment, and the Trials that are new or have changed.
	TrialEvent = service.TrialEvent
	// GCOptions say which runs the Service's GC removes (Selector, KeptRuns, OlderThan and Latest), where it
	// looks for the directories of removed runs (TaskDirs, SharedRoots and UnknownUnder), and whether it is a DryRun.
	GCOptions = service.GCOptions
	// GCResult has the Runs and the Directories that GC removed.
	GCResult = service.GCResult
	// FreedDirectory has a directory's Path, and the Bytes that it held.
	FreedDirectory = service.FreedDirectory
	// RestartOptions pick the tasks to restart by TaskRole and Index. The zero value picks them all.
	RestartOptions = service.RestartOptions
	// Firing is what the Service's Trigger returns. Package spec has its states.
	Firing = spec.Firing
	// FiringState is how a Firing stands.
	FiringState = spec.FiringState
	// ScaleOptions have the new TaskNumbers and Parallelism, each by TaskRole.
	ScaleOptions = service.ScaleOptions
	// QueueTree is the queues of one cluster, as their controller last stored them.
	QueueTree = service.QueueTree
)

const (
	// ChangeStored has an object that is new or has changed, or whose metrics have.
	ChangeStored = service.ChangeStored
	// ChangeRemoved has an object as it was when it was removed.
	ChangeRemoved = service.ChangeRemoved
	// ChangeCaughtUp comes once, when all that had been stored before the watch began has been reported.
	ChangeCaughtUp = service.ChangeCaughtUp
)

type (
	// User is on whose behalf a call is made: a Name, its Groups, the Aurora Roles that it is granted, and whether it is an Admin.
	User = service.User
	// TokenOptions have the User of a new token, a Note, and how long it works: ExpiresAfter, or until it is revoked.
	TokenOptions = service.TokenOptions
	// Token has a token's ID, User and Note, and when it was Created and Expires. It does not have the secret.
	Token = service.Token
)

// What one user may have given to the Service's PutFile at a time.
const (
	MaxUploads     = service.MaxUploads
	MaxUploadBytes = service.MaxUploadBytes
)

// WithUser returns a context whose calls are made on behalf of a user. The Controller takes the caller's word for it.
// That user can read and change only their own work, what is shared with their groups, and that of
// the queues of which they are an admin, unless they are an Admin.
//
// Other calls are made as the operating system's user, who holds the Store and so may read everything.
func WithUser(ctx context.Context, u User) context.Context { return service.WithUser(ctx, u) }

// WithConfinedUser is [WithUser] for somebody who is not trusted with the Controller's own rights, as a server's callers are not.
// Their work runs only as the Aurora role of their name, which is the default, or as one of their Roles. They cannot
// drive work, so some Controller must Serve. Where tasks run as this process's own account, only that user and admins may submit.
func WithConfinedUser(ctx context.Context, u User) context.Context {
	return service.WithConfinedUser(ctx, u)
}
