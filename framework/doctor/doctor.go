package doctor

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os/user"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/realis"
)

// DefaultTimeout is that of Options.
const DefaultTimeout = time.Minute

// Options say what else to try. Every field is optional.
type Options struct {
	// SharedDir is a directory that all agents should have. The default is the Config's SharedRoot.
	SharedDir string
	// Image is pulled and run, and needs a shell. Without one, no registry is contacted.
	Image string
	// Constraints choose the agents for the tasks.
	Constraints map[string]framework.Constraint
	// Timeout bounds the checks. Removing the tasks afterwards has as long again, and at least a minute.
	Timeout time.Duration
	// OnCheck is called with each result as it is known, in the Report's order, on the goroutine that called Run.
	OnCheck func(Check)

	// patience is how long a task waits for something that should be there at once.
	patience time.Duration
}

// examination is one call of Run.
type examination struct {
	Options
	config     framework.Config
	client     *realis.Client
	controller *framework.Controller
	// prefix begins the name of every Framework and job.
	prefix string
	// offers are from before the tasks were launched, which takes offers away for a moment.
	offers []realis.Offer
	// turn is held by the probe that is being placed.
	turn chan struct{}

	mu     sync.Mutex
	probes map[string]*probe
}

// Run tries the cluster as a Controller with this Config would use it. The Config needs a
// Client. Its Store, Queues and hooks are not used, and nothing is recorded.
//
// A check that fails is no error. Run fails with no Report for bad arguments, as a
// [realis.ErrInvalid] or a [*framework.FieldError]. It returns the Report so far with
// the context's error if that ends, and with [ErrNotRemoved] if it could not remove its jobs.
// Whatever happens, it removes them before it returns.
func Run(ctx context.Context, config framework.Config, options Options) (*Report, error) {
	e, err := newExamination(config, options)
	if err != nil {
		return nil, err
	}
	report := &Report{Cluster: cmp.Or(config.Cluster, e.client.Cluster()), Role: e.config.Aurora.Role}
	bounded, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()

	var checking sync.WaitGroup
	for _, stage := range e.stages() {
		results := make([]chan Check, len(stage))
		for i, s := range stage {
			if results[i] = make(chan Check, 1); report.lacking(s.needs) == "" {
				checking.Go(func() { results[i] <- s.try(bounded) })
			}
		}
		for i, s := range stage {
			var check Check
			if lack := report.lacking(s.needs); lack != "" {
				check = skipped("it needs the check %q to pass", lack)
			} else {
				check = <-results[i]
			}
			if ctx.Err() != nil {
				break
			}
			check.Name = s.name
			if report.add(check); e.OnCheck != nil {
				e.OnCheck(check)
			}
		}
		if ctx.Err() != nil {
			break
		}
	}
	interrupted := ctx.Err()
	cancel()
	checking.Wait()
	if report.Check(Settings).Result == Works {
		err = e.removeAll(context.WithoutCancel(ctx))
	}
	return report, errors.Join(interrupted, err, e.controller.Close())
}

// step makes one check. It is skipped unless the earlier checks that it needs have passed.
type step struct {
	name  Name
	try   func(context.Context) Check
	needs []Name
}

// stages run one after another, and the steps of each side by side. So nothing is
// launched until the scheduler is known to allow its removal, and the essentials are first at the agents.
func (e *examination) stages() [][]step {
	// Each check of the essentials needs those before it.
	accepted, tasks, reports := essentials[:3], essentials[:4], essentials
	return [][]step{
		{{Scheduler, e.tryScheduler, nil}},
		{{Credentials, e.tryCredentials, essentials[:1]}},
		{{Settings, e.trySettings, essentials[:2]}},
		{{Fence, e.tryFence, accepted}, {GPUs, e.tryGPUs, accepted}},
		{{Jobs, e.tryJobs, accepted}, {User, e.tryUser, accepted}, {ExitCodes, e.tryExitCodes, tasks}},
		{
			{Observer, e.tryObserver, tasks},
			{Route, e.tryRoute, reports},
			{Fetch, e.tryFetch, reports},
			{SharedDir, e.trySharedDir, reports},
			{ContainerRuntime, e.tryRuntime, reports},
			{Image, e.tryImage, reports},
		},
	}
}

func newExamination(config framework.Config, options Options) (*examination, error) {
	options.SharedDir = cmp.Or(options.SharedDir, config.SharedRoot)
	switch {
	case config.Client == nil:
		return nil, fmt.Errorf("%w: the Config has no Client", realis.ErrInvalid)
	case options.Timeout < 0:
		return nil, fmt.Errorf("%w: the timeout is %v; it must not be negative", realis.ErrInvalid, options.Timeout)
	case options.SharedDir != "" && !path.IsAbs(options.SharedDir):
		return nil, fmt.Errorf("%w: the shared directory must be an absolute path, not %q", realis.ErrInvalid, options.SharedDir)
	}
	options.Timeout = cmp.Or(options.Timeout, DefaultTimeout)
	options.patience = cmp.Or(options.patience, max(min(options.Timeout/4, time.Minute), time.Second))
	config.Store, config.SharedRoot, config.Queues, config.OnSubmit, config.OnQueueEvent = nil, "", nil, nil, nil
	config.PollInterval = cmp.Or(config.PollInterval, time.Second/2)
	if current, err := user.Current(); err == nil {
		config.Aurora.Role = cmp.Or(config.Aurora.Role, current.Username)
	}
	e := &examination{
		Options: options, config: config, client: config.Client,
		prefix: "substorm-doctor-" + strings.ToLower(rand.Text()[:6]) + "-", probes: map[string]*probe{}, turn: make(chan struct{}, 1),
	}
	sample := e.framework("sample", framework.Task{Command: framework.Shell("true"), Image: options.Image})
	err := framework.Validate(sample)
	if err != nil {
		return nil, err
	}
	sample.SetDefaults()
	e.config.Aurora = sample.Spec.Aurora
	if e.controller, err = framework.New(e.config); err != nil {
		return nil, fmt.Errorf("%w: %w", realis.ErrInvalid, err)
	}
	return e, nil
}
