package bench

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/pgstore"
	"github.com/substorm-dev/substorm/framework/sqlstore"
	"github.com/substorm-dev/substorm/internal/testkit/cputime"
	"github.com/substorm-dev/substorm/realis"
)

// The controller runs in a process of its own, so that its time and memory are not the scheduler's.

var profile = flag.String("controllerprofile", "", "write the CPU profile of the last controller process to this `file`, and that of its largest heap to file.heap")

var memoryLimit = flag.String("controllerlimit", "off", "give the controller processes this GOMEMLIMIT, such as 900MiB")

const orderVariable = "SUBSTORM_BENCH_ORDER"

// order is what a controller process is to do.
type order struct {
	Cluster, Username, Password string
	State, Profile              string
	Frameworks, TasksEach       int
	// Parallelism has it run an array, of which it reports only the end.
	Parallelism *int
	// Restart has it carry on with the Framework in State until a task has succeeded.
	Restart bool
	// Read has it read all active tasks, and no more.
	Read bool
}

// usage is what a controller process has used, each time that it has something to report.
type usage struct {
	Elapsed, CPU time.Duration
	PeakBytes    int64
}

func TestMain(m *testing.M) {
	text, isChild := os.LookupEnv(orderVariable)
	if !isChild {
		os.Exit(m.Run())
	}
	var o order
	err := json.Unmarshal([]byte(text), &o)
	if err == nil {
		err = o.carryOut(context.Background())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func (o *order) carryOut(ctx context.Context) error {
	if o.Profile != "" {
		file, err := os.Create(o.Profile)
		if err = errors.Join(err, pprof.StartCPUProfile(file)); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
		go profileLargestHeap(o.Profile + ".heap")
	}
	begun, used := time.Now(), cputime.Used()
	report := func() error {
		return json.NewEncoder(os.Stdout).Encode(usage{time.Since(begun), cputime.Used() - used, peakBytes()})
	}
	client, err := realis.New(realis.Config{Cluster: o.Cluster, ObserverURL: o.Cluster, Username: o.Username, Password: realis.NewSecret(o.Password), DisableCompression: true})
	if err != nil {
		return err
	}
	if o.Read {
		_, err := client.PollTasks(ctx, activeTasks)
		return errors.Join(err, report())
	}
	state, err := openState(ctx, o.State)
	if err != nil {
		return err
	}
	c, err := framework.New(framework.Config{Client: client, Store: state})
	if err != nil {
		return err
	}
	switch {
	case o.Parallelism != nil:
		_, err = c.Run(ctx, array(o.TasksEach, *o.Parallelism))
	case o.Restart:
		go func() { _ = c.Serve(ctx) }() // it ends with Close
		last := batch(o.Frameworks-1, 0).Metadata.Name
		err = await(ctx, c, last, 10*time.Millisecond, func(n framework.TaskCounts) bool { return n.Succeeded > 0 })
	default:
		err = o.run(ctx, c, report)
	}
	return errors.Join(err, report(), c.Close(), state.Close())
}

func openState(ctx context.Context, pathOrURL string) (*framework.Store, error) {
	if filepath.IsAbs(pathOrURL) {
		return sqlstore.Open(pathOrURL)
	}
	return pgstore.Open(ctx, pathOrURL)
}

// run starts the Frameworks and waits for each in turn. It reports once all their tasks are running.
func (o *order) run(ctx context.Context, c *framework.Controller, report func() error) error {
	var names []string
	for i := range o.Frameworks {
		f, err := c.Start(ctx, batch(i, o.TasksEach))
		if err != nil {
			return err
		}
		names = append(names, f.Metadata.Name)
	}
	for _, name := range slices.Backward(names) {
		if err := await(ctx, c, name, 50*time.Millisecond, func(n framework.TaskCounts) bool { return n.Running == o.TasksEach }); err != nil {
			return err
		}
	}
	if err := report(); err != nil {
		return err
	}
	for _, name := range names {
		if _, err := c.Wait(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// profileLargestHeap keeps in a file the profile of the heap at its largest so far. It never returns.
func profileLargestHeap(path string) {
	live, largest := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, uint64(0)
	for range time.Tick(100 * time.Millisecond) {
		if metrics.Read(live); live[0].Value.Uint64() > largest+largest/20 {
			largest = live[0].Value.Uint64()
			var profile bytes.Buffer
			if err := errors.Join(pprof.WriteHeapProfile(&profile), os.WriteFile(path, profile.Bytes(), 0o600)); err != nil {
				fmt.Fprintln(os.Stderr, err)
			}
		}
	}
}

func await(ctx context.Context, c *framework.Controller, name string, every time.Duration, reached func(framework.TaskCounts) bool) error {
	for ; ; time.Sleep(every) {
		if f, err := c.Summary(ctx, name); err != nil || reached(countsOf(f)) {
			return err
		}
	}
}

// peakBytes is the most that has been resident, or where that is not known all that the runtime has mapped.
// getrusage would not do: on Linux a child starts with its parent's figure.
func peakBytes() int64 {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int64
	if _, err := fmt.Sscan(rest, &kibibytes); err == nil {
		return kibibytes << 10
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.Sys)
}

// child is a controller process.
type child struct {
	testing.TB
	process *exec.Cmd
	reports *json.Decoder
}

func (c *cluster) start(o order) *child {
	o.Cluster, o.Username, o.Password, o.Profile = c.scheduler.URL(), account.Name, account.Password, *profile
	text, err := json.Marshal(o)
	must(c, err)
	self, err := os.Executable()
	must(c, err)
	process := exec.CommandContext(c.Context(), cmp.Or(c.program, self))
	process.Env, process.Stderr = append(os.Environ(), orderVariable+"="+string(text), "GOMEMLIMIT="+*memoryLimit), os.Stderr
	output, err := process.StdoutPipe()
	must(c, errors.Join(err, process.Start()))
	return &child{c, process, json.NewDecoder(output)}
}

func (c *child) next() (u usage) {
	c.Helper()
	must(c, c.reports.Decode(&u))
	return u
}

// last returns the final report of a process that must end well.
func (c *child) last() usage {
	c.Helper()
	u := c.next()
	must(c, c.process.Wait())
	return u
}

func (c *child) kill() {
	must(c, c.process.Process.Kill())
	_ = c.process.Wait() // it says that it was killed
}
