//go:build unix

package doctor_test

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/doctor"
	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

func wantEmpty(t *testing.T, dir string) {
	t.Helper()
	if left := must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("%s still has %v", dir, left)
	}
}

func TestAWellEquippedCluster(t *testing.T) {
	slow.Test(t)
	r := newRig(t, local.Config{GPUs: 2}, map[string]string{
		"curl": "exit 1", "unzip": "exit 1",
		"podman": `[ "$*" = info ] && [ -e "$HOME/images" ] && [ "$ODD" = 'a $b "c"' ]`,
		"docker": `echo a warning >&2; echo "permission denied on the socket" >&2; exit 1`,
	})
	home := t.TempDir()
	must(0, os.Mkdir(home+"/images", 0o700))
	r.config.RuntimeEnv = map[string]string{"HOME": home, "ODD": `a $b "c"`}
	r.options.SharedDir = filepath.Join(t.TempDir(), "it's $shared")
	must(0, os.Mkdir(r.options.SharedDir, 0o700))
	var told []doctor.Name
	r.options.OnCheck = func(c doctor.Check) { told = append(told, c.Name) }
	f := r.run()
	f.wantPlainJobs(true)
	for i, c := range f.Checks {
		if c.Result != doctor.Works && c.Name != doctor.Image || told[i] != c.Name {
			t.Errorf("got %+v, told as %s", c, told[i])
		}
	}
	f.want(doctor.GPUs, doctor.Works, "8 GPUs free on 4 agents")
	f.want(doctor.User, doctor.Works, "although the role is tester")
	f.want(doctor.SharedDir, doctor.Works, "tasks of two agents")
	f.want(doctor.ContainerRuntime, doctor.Works, "apptainer is not installed; podman works; docker does not work (permission denied on the socket)")
	f.want(doctor.Image, doctor.Skipped, "--image")
	wantEmpty(t, r.options.SharedDir)
}

func TestAStockClusterWithBareAgents(t *testing.T) {
	slow.Test(t)
	r := newRig(t, local.Config{Flags: local.AuroraFlags()}, map[string]string{"curl": "", "tar": "", "unzip": ""})
	r.deny("scheduleCronJob")
	observer, proxy := deadEnd(t), r.config.Client.Cluster()
	r.connect(func(c *realis.Config) { c.Cluster, c.ObserverURL = proxy, "http://"+observer })
	r.config.Advertise, r.config.RuntimeEnv = deadEnd(t), map[string]string{"HOME": t.TempDir()} // its port is taken
	r.options = doctor.Options{SharedDir: filepath.Join(t.TempDir(), "unmounted")}
	f := r.run()
	f.wantPlainJobs(true)
	f.want(doctor.Fence, doctor.Fails, "twice", "thrift.AuroraSchedulerManager:scheduleCronJob:tester")
	f.want(doctor.GPUs, doctor.Fails, "disabled", "-allow_gpu_resource")
	f.want(doctor.Observer, doctor.Fails, "127.0.0.1", "thermos_observer", "--observer-port")
	f.want(doctor.Route, doctor.Fails, "address already in use", "--advertise")
	f.want(doctor.Fetch, doctor.Fails, "lacks curl", "curl", "tar", "unzip")
	f.want(doctor.SharedDir, doctor.Fails, "no directory", r.options.SharedDir)
	f.want(doctor.ContainerRuntime, doctor.Fails, "docker is not installed", "apptainer", "podman", "docker")
	wantEmpty(t, filepath.Dir(r.options.SharedDir))
}

func TestWhatFailsOnlyAfterAWait(t *testing.T) {
	slow.Test(t)
	r := newRig(t, local.Config{Flags: local.AuroraFlags()}, map[string]string{"curl": "exit 1", "unzip": "", "podman": "exec sleep 600", "docker": "true"})
	doctor.SetPatience(&r.options, time.Second)
	other := rigOf(t, local.Config{}) // whose observer looks in another directory
	r.connect(func(c *realis.Config) { c.ObserverURL = other.scheduler.URL() })
	// As behind a wrong forwarding rule, tasks are told of another port than the one that is open.
	r.config.Listen = func(context.Context, string, string) (net.Listener, error) {
		return misdirected{must(net.Listen("tcp", "127.0.0.1:0")), must(net.ResolveTCPAddr("tcp", deadEnd(t)))}, nil
	}
	r.config.Aurora.ContainerRuntime, r.config.RuntimeEnv = spec.RuntimePodman, map[string]string{"HOME": t.TempDir()}
	// The placeholder gives each task a directory of its own, as agents' own disks would.
	disks := t.TempDir()
	must(0, errors.Join(os.Mkdir(disks+"/0", 0o700), os.Mkdir(disks+"/1", 0o700)))
	r.options.SharedDir = disks + "/{{FC_TASK_INDEX}}"
	f := r.run()
	f.wantPlainJobs(true)
	f.want(doctor.Observer, doctor.Fails, "--work_dir", "--mesos-root")
	f.want(doctor.Route, doctor.Fails, "cannot reach the controller at 127.0.0.1:", "--advertise")
	f.want(doctor.Fetch, doctor.Works, "needs unzip on the agents. URIs that only Mesos can fetch")
	f.want(doctor.SharedDir, doctor.Fails, "do not see each other", "a shared file system at "+r.options.SharedDir)
	f.want(doctor.ContainerRuntime, doctor.Fails, "podman does not work (no answer within 2 s)", "podman")
	wantEmpty(t, disks+"/0")
	wantEmpty(t, disks+"/1")
}

type misdirected struct {
	net.Listener
	told net.Addr
}

func (m misdirected) Addr() net.Addr { return m.told }

func TestUnderTheMesosRuntime(t *testing.T) {
	slow.Test(t)
	r := newRig(t, local.Config{Agents: 1, Flags: local.AuroraFlags()}, nil)
	r.config.Aurora.ContainerRuntime = spec.RuntimeMesos
	r.options = doctor.Options{Image: "localhost:1/unused", SharedDir: t.TempDir()}
	f := r.run()
	f.want(doctor.ContainerRuntime, doctor.Skipped, "--image")
	f.want(doctor.Image, doctor.Fails, "--container-runtime auto", "--container-runtime")
	f.want(doctor.SharedDir, doctor.Works, "Both ran on one host")
}

func TestASharedDirThatCannotBeWritten(t *testing.T) {
	slow.Test(t)
	dir := t.TempDir()
	if must(0, os.Chmod(dir, 0o500)); os.Getuid() == 0 {
		dir = "/proc" // which not even root can write in
	}
	r := newRig(t, local.Config{}, nil)
	r.options.SharedDir = dir
	r.run().want(doctor.SharedDir, doctor.Fails, "cannot write", "permission to write in "+dir)
}

func TestAnImageThatIsIgnoredDoesNotCountAsRun(t *testing.T) {
	slow.Test(t)
	r := newRig(t, local.Config{IgnoreImages: true}, nil)
	r.options.Image = "localhost:1/unused"
	r.run().want(doctor.Image, doctor.Skipped, "--ignore-images")
}

func TestNothingIsLaunchedWithoutTheEssentials(t *testing.T) {
	const permission = "thrift.AuroraSchedulerManager:"
	as := func(name, password string) func(*rig) {
		return func(r *rig) {
			r.connect(func(c *realis.Config) { c.Username, c.Password = name, realis.NewSecret(password) })
		}
	}
	for name, c := range map[string]struct {
		arrange func(*rig)
		check   doctor.Name
		missing string
	}{
		"no scheduler": {func(r *rig) { r.connect(func(c *realis.Config) { c.Cluster = "http://" + deadEnd(r.t) }) }, doctor.Scheduler, "--cluster"},
		"unknown authority": {func(r *rig) {
			server := r.proxy()
			server.StartTLS()
			r.connect(func(c *realis.Config) { c.Cluster = server.URL })
		}, doctor.Scheduler, "--tls-ca"},
		"no password":    {as("", ""), doctor.Credentials, "--username"},
		"wrong password": {as("ann", "guess"), doctor.Credentials, "--username"},
		"another role":   {as("bob", "b"), doctor.Credentials, permission + "killTasks:tester"},
		"no kills":       {func(r *rig) { r.deny("killTasks") }, doctor.Credentials, permission + "killTasks:tester"},
		"no launches":    {func(r *rig) { r.deny("createJob") }, doctor.Credentials, permission + "createJob:tester"},
		"environment":    {func(r *rig) { r.config.Aurora.Environment = "lab" }, doctor.Settings, "-allowed_job_environments"},
		"tier":           {func(r *rig) { r.config.Aurora.Tier = "gold" }, doctor.Settings, "-tier_config"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rigOf(t, local.Config{Simulate: true, Users: []local.User{{Name: "ann", Password: "a"}, {Name: "bob", Password: "b", Roles: []string{"other"}}}})
			c.arrange(r)
			f := r.run()
			f.wantPlainJobs(false)
			f.want(c.check, doctor.Fails, "", c.missing)
			f.want(doctor.Jobs, doctor.Skipped, string(c.check))
			if jobs := must(r.owner.JobSummaries(t.Context(), role)); len(jobs) > 0 || r.scheduler.Calls()["scheduleCronJob"] > 0 {
				t.Errorf("it made the jobs %v, with the calls %v", jobs, r.scheduler.Calls())
			}
		})
	}
}

func simulate(t *testing.T, name string, test func(*testing.T, *rig)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, func(t *testing.T) { test(t, newSimulation(t)) })
	})
}

func TestTasksThatDoNotRun(t *testing.T) {
	slow.Test(t)
	const executor = "an executor that runs health checks as the role's user"
	simulate(t, "no agent fits", func(_ *testing.T, r *rig) {
		r.options.Constraints = map[string]framework.Constraint{"zone": {Values: []string{"east"}}}
		f := r.run()
		f.wantPlainJobs(false)
		f.want(doctor.Jobs, doctor.Fails, "zone", "an agent with room")
		f.want(doctor.GPUs, doctor.Skipped, "no agent offers")
		f.want(doctor.Route, doctor.Skipped, `"jobs"`)
	})
	simulate(t, "no quota", func(_ *testing.T, r *rig) {
		r.config.Aurora.Tier = "preferred"
		r.run().want(doctor.Jobs, doctor.Fails, "--tier", "quota")
	})
	simulate(t, "no executor", func(t *testing.T, r *rig) {
		defer r.scheduler.DropLaunches()()
		start := time.Now()
		r.run().want(doctor.Jobs, doctor.Fails, "-thermos_executor_path", "thermos_executor")
		if took := time.Since(start); took > doctor.DefaultTimeout+10*time.Second {
			t.Errorf("it took %v", took)
		}
	})
	simulate(t, "no Unix user", func(_ *testing.T, r *rig) {
		r.endTasks(func(string) (realis.Status, string) {
			return realis.StatusFailed, "Failed to initialize sandbox: Could not create sandbox because user does not exist: tester"
		})
		f := r.run()
		f.wantPlainJobs(false)
		f.want(doctor.User, doctor.Fails, "--role", "the Unix user tester")
	})
	simulate(t, "checks run as another user", func(_ *testing.T, r *rig) {
		r.endTasks(func(string) (realis.Status, string) {
			return realis.StatusFailed, report.Format(report.Report{ExitCode: spec.CodeSetupFailed, Process: "main", LogTail: "cannot enter the sandbox"})
		})
		f := r.run()
		f.wantPlainJobs(false)
		f.want(doctor.Jobs, doctor.Fails, "--execute-as-user", executor)
	})
	simulate(t, "exit codes are lost", func(_ *testing.T, r *rig) {
		r.endTasks(func(job string) (realis.Status, string) {
			if strings.Contains(job, "-plain.") {
				return realis.StatusFinished, ""
			}
			return realis.StatusFailed, "Task failed."
		})
		f := r.run()
		f.wantPlainJobs(false)
		f.want(doctor.Jobs, doctor.Works, "agent-")
		f.want(doctor.ExitCodes, doctor.Fails, "-executor_user", executor)
		f.want(doctor.Fetch, doctor.Skipped, `"exit-codes"`)
	})
	simulate(t, "every task succeeds", func(_ *testing.T, r *rig) {
		r.endTasks(func(string) (realis.Status, string) { return realis.StatusFinished, "" })
		f := r.run()
		f.wantPlainJobs(false)
		f.want(doctor.ExitCodes, doctor.Fails, "as a success", "thermos_executor")
	})
}

// Aurora makes tasks that compete for one agent's offers wait for up to a minute each.
func TestProbesArePlacedOneAtATime(t *testing.T) {
	slow.Test(t)
	simulate(t, "with an offer every five seconds", func(t *testing.T, r *rig) {
		r.options.Image, r.options.SharedDir = "localhost:1/unused", "/shared"
		r.endTasks(func(job string) (realis.Status, string) {
			if slices.ContainsFunc(r.active(), func(task realis.Task) bool { return task.Job.Name == job && task.Host == "" }) {
				return "", ""
			} else if strings.Contains(job, "-exit.") {
				return realis.StatusFailed, report.Format(report.Report{ExitCode: 42, Process: "main", LogTail: "user=tester"})
			}
			return realis.StatusFinished, ""
		})
		var placed []string
		release := r.scheduler.HoldOffers()
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan struct{})
		go func() {
			defer close(done)
			for ctx.Err() == nil {
				time.Sleep(5 * time.Second)
				var waiting []string
				for _, task := range r.active() {
					if task.Host == "" && !slices.Contains(waiting, task.Job.Name) {
						waiting = append(waiting, task.Job.Name)
					}
				}
				if placed = append(placed, waiting...); len(waiting) > 1 {
					t.Errorf("%q wait together", waiting)
				}
				release()
				release = r.scheduler.HoldOffers()
			}
		}()
		f := r.run()
		cancel()
		<-done
		f.wantPlainJobs(true)
		f.want(doctor.Image, doctor.Works, "ran on")
		if first := strings.Join(placed[:min(2, len(placed))], " "); !strings.Contains(first, "-plain.") || !strings.Contains(first, "-exit.") {
			t.Errorf("the essentials were not the first of %q", placed)
		}
	})
}

func TestAnImageThatDoesNotRun(t *testing.T) {
	slow.Test(t)
	const image = "localhost:1/unused"
	for code, missing := range map[int][]string{
		spec.CodeImageNotFound: {image}, spec.CodeImagePullRefused: {"a login at the registry"}, spec.CodeImagePullFailed: {"a route to the registry"},
		spec.CodeNoContainerRuntime: {"a container runtime"}, spec.CodeContainerNotStarted: nil,
	} {
		simulate(t, strconv.Itoa(code), func(_ *testing.T, r *rig) {
			r.options.Image = image
			r.endTasks(func(job string) (realis.Status, string) {
				switch {
				case strings.Contains(job, "-plain."):
					return realis.StatusFinished, ""
				case strings.Contains(job, "-image."):
					return realis.StatusFailed, report.Format(report.Report{ExitCode: code, Process: "main", LogTail: "the wrapper's words"})
				}
				return realis.StatusFailed, report.Format(report.Report{ExitCode: 42, Process: "main"})
			})
			f := r.run()
			f.wantPlainJobs(true)
			f.want(doctor.Image, doctor.Fails, "the wrapper's words", missing...)
		})
	}
}

func TestItRemovesItsJobsAndNoOthers(t *testing.T) {
	slow.Test(t)
	simulate(t, "at any moment of cancellation", func(t *testing.T, r *rig) {
		for _, last := range []doctor.Name{doctor.Scheduler, doctor.Settings, doctor.GPUs} {
			for _, delay := range []time.Duration{0, 5 * time.Second} {
				ctx, cancel := context.WithCancel(t.Context())
				r.options.OnCheck = func(c doctor.Check) {
					if c.Name == last {
						time.AfterFunc(delay, cancel)
					}
				}
				report, err := doctor.Run(ctx, r.config, r.options)
				if !errors.Is(err, context.Canceled) || errors.Is(err, doctor.ErrNotRemoved) || report.Check(last).Name != last ||
					slices.ContainsFunc(report.Checks, func(c doctor.Check) bool { return c.Result == doctor.Fails }) {
					t.Errorf("%v after %s: got %v and %+v", delay, last, err, report)
				}
				r.wantNothingLeft()
			}
		}
	})
	simulate(t, "a fence whose answers are lost", func(_ *testing.T, r *rig) {
		r.connect(func(*realis.Config) {})
		r.options.OnCheck = func(c doctor.Check) {
			if c.Name == doctor.Settings {
				for range 50 {
					r.scheduler.DropReply("scheduleCronJob")
				}
			}
		}
		r.run().want(doctor.Fence, doctor.Fails, "scheduleCronJob")
	})
	simulate(t, "the controller's own fence", func(t *testing.T, r *rig) {
		r.options.OnCheck = func(c doctor.Check) {
			if c.Name == doctor.GPUs {
				r.scheduler.DropRequest("createJob")
			}
		}
		if r.run(); r.scheduler.Calls()["scheduleCronJob"] < 2 {
			t.Error("the controller put up no fence")
		}
	})
	simulate(t, "tasks that will not die", func(t *testing.T, r *rig) {
		defer r.scheduler.HoldKills()()
		report, err := doctor.Run(t.Context(), r.config, r.options)
		if !errors.Is(err, doctor.ErrNotRemoved) || !strings.Contains(err.Error(), r.active()[0].Job.Name) || report == nil {
			t.Errorf("got %v", err)
		}
	})
	simulate(t, "beside another doctor", func(t *testing.T, r *rig) {
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error)
		go func() {
			_, err := doctor.Run(ctx, r.config, doctor.Options{Timeout: time.Hour})
			done <- err
		}()
		time.Sleep(10 * time.Second)
		before := len(r.active())
		if must(doctor.Run(t.Context(), r.config, r.options)); before == 0 || len(r.active()) != before {
			t.Errorf("the other had %d tasks, and has %d", before, len(r.active()))
		}
		cancel()
		<-done
		r.wantNothingLeft()
	})
}

func TestBadArguments(t *testing.T) {
	simulate(t, "send nothing", func(t *testing.T, r *rig) {
		for want, change := range map[string]func(*framework.Config, *doctor.Options){
			"no Client":          func(c *framework.Config, _ *doctor.Options) { c.Client = nil },
			"advertised address": func(c *framework.Config, _ *doctor.Options) { c.Advertise = "0.0.0.0" },
			"spec.aurora.role":   func(c *framework.Config, _ *doctor.Options) { c.Aurora.Role = "a b" },
			"absolute":           func(_ *framework.Config, o *doctor.Options) { o.SharedDir = "shared" },
			"negative":           func(_ *framework.Config, o *doctor.Options) { o.Timeout = -1 },
			"image":              func(_ *framework.Config, o *doctor.Options) { o.Image = "a b" },
		} {
			config, options := r.config, r.options
			change(&config, &options)
			if report, err := doctor.Run(t.Context(), config, options); report != nil || err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an error with %q", err, want)
			}
		}
		if calls := r.scheduler.Calls(); len(calls) > 0 {
			t.Errorf("it made the calls %v", calls)
		}
	})
}
