// Package service holds every verb, once for all kinds. Each one names an object, authorises the
// caller, and then reads or changes the store. Users know the Service as framework.Service, so
// its methods are public, and what only this module needs is in functions.
package service

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/idle"
	"github.com/substorm-dev/substorm/framework/internal/loops"
	"github.com/substorm-dev/substorm/framework/internal/parent"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// Config is what all the views of one Service share. The fields that framework.Config has too are documented there.
type Config struct {
	Store *store.Store
	Loops *loops.Loops
	// Client may be nil.
	Client *realis.Client

	Cluster                   string
	Ephemeral                 bool
	Aurora                    spec.Aurora
	KeptRuns                  int
	PollInterval, StopTimeout time.Duration
	Pace                      *idle.Pace
	OnSubmit                  func(context.Context, User, *spec.Framework) error
	Logger                    *slog.Logger
}

// Service has the verbs that work on every kind of object. It is safe for concurrent use.
//
// A name is "name" in the default namespace or "namespace/name", and means the latest run of that name.
// "name#2" means its second run, and so does that run's Metadata.Ref.
//
// A Service reads, stops and deletes objects of any kind. It submits and drives only the kinds that it has been given.
type Service struct {
	config *Config
	kinds  map[string]Kind
	// extensions have made all the kinds but Framework.
	extensions []Extension
	// only, if set, hides the objects of other kinds.
	only string
	// lifetime ends all that this view drives or follows, and drivers counts what must end before it is closed.
	lifetime context.Context
	drivers  *drivers
	account  *atomic.Pointer[accountCheck]
	tail     *tail
}

// Kind is what sets one kind of object apart when it is submitted or driven.
type Kind interface {
	// Admit returns a new run of an object, with its defaults and its first status, or why it cannot be submitted.
	// The object is Admit's to change.
	Admit(ctx context.Context, object spec.Object) (*Admitted, error)
	// Resubmit says what becomes of the latest run when its name is submitted again. It may amend r.Fresh.
	// It is called within a transaction.
	Resubmit(ctx context.Context, r Resubmission) (Action, error)
	// Retry gives a fresh run what it keeps of a finished one, and says what that is. Follows calls it, outside any transaction.
	Retry(ctx context.Context, earlier *store.Object, fresh *store.Submission) ([]RetryPart, error)
	// Diff compares two objects of the kind.
	Diff(next, old spec.Object) []spec.Difference
	// UpdateFaults lists what keeps an object from taking the place of the latest run. Resubmit refuses with the first.
	UpdateFaults(next, latest spec.Object) []*spec.FieldError
	// Failure describes a finished object that did not succeed.
	Failure(object spec.Object) error
	// Parent returns how the kind is driven, or nil for a Framework.
	Parent() parent.Kind
}

// Admitted is an object that is fit to store.
type Admitted struct {
	store.Submission
	// QueueField names the field that asks for a queue, if one does.
	QueueField string
	// Samples are the Frameworks by which a plan judges whether there is room: the object itself, or one of each sort that it would make.
	Samples []Sample
}

// Sample is a Framework that an object would run.
type Sample struct {
	*spec.Framework
	// Stage names the stage of the outermost Pipeline that it is part of, if there is one.
	Stage string
}

// Resubmission is a submission under a name that is taken.
type Resubmission struct {
	Latest *store.Object
	Fresh  *store.Submission
	// Unchanged says that Fresh is what was submitted last, and that any requests since then are to stay in force.
	Unchanged bool
	// Queues is the configuration of the latest run's cluster, or nil.
	Queues *queue.Config
}

// Action is what a Resubmission does.
type Action int

// The actions.
const (
	// Keep changes nothing.
	Keep Action = iota
	// Update gives the latest run the fresh spec, and drops the requests.
	Update
	// NewRun stores the fresh object as the next run.
	NewRun
)

// New returns a Service that knows Frameworks.
func New(config Config) *Service {
	s := &Service{config: &config, lifetime: config.Loops.Lifetime(), drivers: &drivers{}, account: new(atomic.Pointer[accountCheck])}
	s.tail = &tail{turn: make(chan struct{}, 1)}
	s.kinds = map[string]Kind{spec.KindFramework: frameworks{s.config}}
	return s
}

// Extension is a kind of object that a Service can be given. Users know it as framework.Kind.
type Extension struct {
	name string
	bind func(*Service) Kind
}

// NewExtension returns a kind that is made anew for each Service that has it, so that it can make children of that Service's other kinds.
func NewExtension(name string, bind func(*Service) Kind) Extension { return Extension{name, bind} }

// With returns a Service that submits and drives some more kinds, such as pipeline.Kind(). It ends when s does.
func (s *Service) With(kinds ...Extension) *Service {
	view := *s
	view.kinds, view.extensions, view.only = maps.Clone(s.kinds), slices.Concat(s.extensions, kinds), ""
	for _, e := range view.extensions {
		view.kinds[e.name] = e.bind(&view)
	}
	return &view
}

// Closable returns a view of a Service, and a function that stops what that view drives and waits for it.
func Closable(s *Service) (view *Service, closeView func() error) {
	view = s.With()
	lifetime, end := context.WithCancel(s.lifetime)
	view.lifetime, view.drivers = lifetime, &drivers{}
	return view, func() error { return view.drivers.close(end) }
}

// Only returns a view of a Service in which there are no objects but those of one kind.
func Only(s *Service, name string) *Service {
	view := *s
	view.only = name
	return &view
}

// ConfigOf returns the Config of a Service, which must not be changed.
func ConfigOf(s *Service) *Config { return s.config }

// drivers counts what a view has running in the background.
type drivers struct {
	mu      sync.Mutex
	running sync.WaitGroup
}

// enter returns ErrClosed, or the function to call when the work has ended.
func (s *Service) enter() (leave func(), _ error) {
	s.drivers.mu.Lock()
	defer s.drivers.mu.Unlock()
	if s.lifetime.Err() != nil {
		return nil, ErrClosed
	}
	s.drivers.running.Add(1)
	return s.drivers.running.Done, nil
}

func (d *drivers) close(end context.CancelFunc) error {
	d.mu.Lock()
	end()
	d.mu.Unlock()
	return loops.Await(d.running.Wait)
}

func now() time.Time { return time.Now().Round(0).UTC() }

// As gives the result of a view that has only one kind its type.
func As[T spec.Object](object spec.Object, err error) (T, error) {
	typed, _ := object.(T)
	return typed, err
}

// AllAs is As for a list.
func AllAs[T spec.Object](objects []spec.Object, err error) ([]T, error) {
	typed := make([]T, len(objects))
	for i, object := range objects {
		typed[i] = object.(T)
	}
	return typed, err
}

// Kill ends the Service's controller as the death of its process would.
func Kill(s *Service) error { return s.config.Loops.Kill() }
