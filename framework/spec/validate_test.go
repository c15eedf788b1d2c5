package spec

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
)

func sample() *Framework {
	return &Framework{
		Metadata: Metadata{Name: "job"},
		Spec: FrameworkSpec{TaskRoles: []TaskRole{
			{Name: "a", Task: Task{Command: Shell("true")}},
			{Name: "b", Task: Task{Processes: []Process{{Name: "p", Command: Exec("true")}, {Name: "q", Command: Shell("true")}}}},
		}},
	}
}

func wantFault(t *testing.T, err error, path, message string) {
	t.Helper()
	fault, ok := errors.AsType[*FieldError](err)
	if !ok || fault.Field != path || !strings.Contains(fault.Message, message) {
		t.Errorf("got %v, want %s: ...%s...", err, path, message)
	}
}

func TestAValidFrameworkStaysValidWithItsDefaults(t *testing.T) {
	f := sample()
	f.Spec.FailureRules = []FailureRule{{Signals: []Signal{"sigkill", "15"}, Attributes: []Attribute{Transient, Conflict}, Code: 1000}}
	f.Spec.TaskRoles[1].DependsOn = []Dependency{{Role: "a", State: DependencySucceeded}}
	task := &f.Spec.TaskRoles[1].Task
	task.Order, task.KillGraceSeconds, task.Ports = [][]string{{"q", "p"}}, new(55), []string{"http"}
	task.HealthCheck = &HealthCheck{HTTP: &HTTPCheck{Port: "http"}}
	task.Files = []File{{Path: "a/empty", Content: []byte{}}, {Path: "a/stored", SHA256: strings.Repeat("0", 64)}}
	for range 2 {
		if err := f.Validate(); err != nil {
			t.Error(err)
		}
		f.SetDefaults()
	}
}

// capping makes the first TaskRole an array of three tasks, and then changes more.
func capping(parallelism int, change func(*FrameworkSpec)) func(*Framework) {
	return func(f *Framework) {
		f.Spec.TaskRoles[0].TaskNumber, f.Spec.TaskRoles[0].Parallelism = new(3), &parallelism
		change(&f.Spec)
	}
}

func TestValidateFramework(t *testing.T) {
	const a, b, rule = "spec.taskRoles[0]", "spec.taskRoles[1]", "spec.failureRules[0]"
	withRule := func(r FailureRule) func(*Framework) {
		return func(f *Framework) { f.Spec.FailureRules = []FailureRule{r} }
	}
	after := func(f *Framework, i int, role string, state DependencyState) {
		f.Spec.TaskRoles[i].DependsOn = []Dependency{{role, state}}
	}
	for _, c := range []struct {
		path, message string
		change        func(*Framework)
	}{
		{"apiVersion", "must be substorm/v1", func(f *Framework) { f.APIVersion = "v2" }},
		{"kind", "must be Framework", func(f *Framework) { f.Kind = "Job" }},
		{"metadata.name", "is missing", func(f *Framework) { f.Metadata.Name = "" }},
		{"metadata.name", "at most 63", func(f *Framework) { f.Metadata.Name = strings.Repeat("x", 64) }},
		{"metadata.name", "letters", func(f *Framework) { f.Metadata.Name = "job\n" }},
		{"metadata.namespace", "letters", func(f *Framework) { f.Metadata.Namespace = "a/b" }},
		{"spec.aurora.role", "letters", func(f *Framework) { f.Spec.Aurora.Role = "a b" }},
		{"spec.executionType", "Create, Start or Stop", func(f *Framework) { f.Spec.ExecutionType = "start" }},
		{"spec.retryPolicy.maxRetryCount", "not -3", func(f *Framework) { f.Spec.RetryPolicy.MaxRetryCount = -3 }},
		{"spec.retryPolicy.minDelaySeconds", "NaN", func(f *Framework) { f.Spec.RetryPolicy.MinDelaySeconds = new(math.NaN()) }},
		{"spec.retryPolicy.maxDelaySeconds", "less than", func(f *Framework) {
			f.Spec.RetryPolicy = RetryPolicy{MinDelaySeconds: new(2.0), MaxDelaySeconds: new(1.0)}
		}},
		{"spec.runPolicy.activeDeadlineSeconds", "not 0", func(f *Framework) { f.Spec.RunPolicy.ActiveDeadlineSeconds = new(0) }},
		{"spec.runPolicy.backoffLimit", "not -1", func(f *Framework) { f.Spec.RunPolicy.BackoffLimit = new(-1) }},
		{"spec.sharedDir", "absolute", func(f *Framework) { f.Spec.SharedDir = "data" }},
		{"spec.taskRoles", "at least one", func(f *Framework) { f.Spec.TaskRoles = nil }},
		{a + ".parallelism", "not -1", capping(-1, func(*FrameworkSpec) {})},
		{a + ".parallelism", "a barrier", capping(5, func(s *FrameworkSpec) { s.Barrier = &Barrier{} })},
		{a + ".parallelism", "restartScope: Gang", capping(2, func(s *FrameworkSpec) { s.RestartScope = RestartGang })},
		{a + ".parallelism", "limit constraint", capping(2, func(s *FrameworkSpec) { s.TaskRoles[0].Task.Constraints = map[string]Constraint{"host": {Limit: 1}} })},
		{a + ".parallelism", "never get their turn", capping(2, func(s *FrameworkSpec) { s.TaskRoles[0].Task.RetryPolicy.MaxRetryCount = RetryAlways })},
		{b + ".dependsOn[0].state", "never all Running", capping(2, func(s *FrameworkSpec) { s.TaskRoles[1].DependsOn = []Dependency{{"a", DependencyRunning}} })},
		{"spec.taskRoles[0].updatePolicy.maxUnavailable", "from 1", updating(UpdatePolicy{MaxUnavailable: new(0)})},
		{"spec.taskRoles[0].updatePolicy.minReadySeconds", "from 0", updating(UpdatePolicy{MinReadySeconds: new(-1)})},
		{"spec.taskRoles[0].updatePolicy.progressDeadlineSeconds", "from 1", updating(UpdatePolicy{ProgressDeadlineSeconds: new(0)})},
		{"spec.taskRoles[0].updatePolicy", "limit constraint", func(f *Framework) {
			f.Spec.TaskRoles[0].UpdatePolicy, f.Spec.TaskRoles[0].Task.Constraints = &UpdatePolicy{}, map[string]Constraint{"host": {Limit: 1}}
		}},
		{"spec.taskRoles", "limit is 1000", func(f *Framework) { f.Spec.TaskRoles = make([]TaskRole, 1001) }},
		{b + ".name", "duplicate", func(f *Framework) { f.Spec.TaskRoles[1].Name = "A" }},
		{a + ".taskNumber", "not -1", func(f *Framework) { f.Spec.TaskRoles[0].TaskNumber = new(-1) }},
		{b + ".taskNumber", "250001 tasks", func(f *Framework) { f.Spec.TaskRoles[0].TaskNumber = new(250_000) }},
		{a + ".frameworkAttemptCompletionPolicy.minFailedTaskCount", "not -2", func(f *Framework) {
			f.Spec.TaskRoles[0].FrameworkAttemptCompletionPolicy.MinFailedTaskCount = new(-2)
		}},
		{a + ".taskNumber", "at most 4000", func(f *Framework) {
			f.Spec.TaskRoles[0].TaskNumber, f.Spec.TaskRoles[0].Task.Constraints = new(4001), map[string]Constraint{"host": {Limit: 1}}
		}},
		{a + ".dependsOn[0].role", "no task role", func(f *Framework) { after(f, 0, "c", DependencyRunning) }},
		{a + ".dependsOn[0].state", "Running or Succeeded", func(f *Framework) { after(f, 0, "b", "") }},
		{a + ".dependsOn", "a -> a", func(f *Framework) { after(f, 0, "a", DependencyRunning) }},
		{a + ".dependsOn", "a -> b -> a", func(f *Framework) { after(f, 0, "b", DependencyRunning); after(f, 1, "a", DependencyRunning) }},
		{a + ".dependsOn[0].state", "never succeeds", func(f *Framework) {
			after(f, 0, "b", DependencySucceeded)
			f.Spec.TaskRoles[1].Task.RetryPolicy.MaxRetryCount = RetryAlways
		}},
		{a + ".dependsOn[0].state", "would never start", func(f *Framework) {
			after(f, 0, "b", DependencySucceeded)
			f.Spec.TaskRoles[1].FrameworkAttemptCompletionPolicy.MinSucceededTaskCount = new(1)
		}},
		{rule, "needs exitCodes", withRule(FailureRule{})},
		{rule + ".signals", "two rules", withRule(FailureRule{ExitCodes: []int{1}, Signals: []Signal{"9"}})},
		{rule + ".signals[0]", "not a signal", withRule(FailureRule{Signals: []Signal{"SIG"}})},
		{rule + ".exitCodes[0]", "not 0", withRule(FailureRule{ExitCodes: []int{0}})},
		{rule + ".exitCodes[1]", "fixed meaning", withRule(FailureRule{ExitCodes: []int{1, 210}})},
		{rule + ".taskRoles[0]", "no task role", withRule(FailureRule{Message: "x", TaskRoles: []string{"c"}})},
		{rule + ".message", "missing closing )", withRule(FailureRule{Message: "("})},
		{rule + ".attributes", "must be", withRule(FailureRule{Message: "x", Attributes: []Attribute{Conflict}})},
		{rule + ".code", "reserved", withRule(FailureRule{Message: "x", Code: -210})},
	} {
		f := sample()
		c.change(f)
		wantFault(t, f.Validate(), c.path, c.message)
	}
}

func TestValidateTask(t *testing.T) {
	files := func(paths ...string) func(*Task) {
		return func(t *Task) {
			for _, path := range paths {
				t.Files = append(t.Files, File{Path: path, Content: []byte("x")})
			}
		}
	}
	constraint := func(c Constraint) func(*Task) {
		return func(t *Task) { t.Constraints = map[string]Constraint{"host": c} }
	}
	chain, sum := [][]string{{"p", "q"}}, strings.Repeat("0", 64)
	for _, c := range []struct {
		path, message string
		change        func(*Task)
	}{
		{"", "needs a command", func(t *Task) { t.Processes = nil }},
		{".command", "is empty", func(t *Task) { *t = Task{Command: Shell(" \n")} }},
		{".command", "both", func(t *Task) { *t = Task{Command: Command{"a", []string{"b"}}} }},
		{".command[0]", "must name a program", func(t *Task) { *t = Task{Command: Exec("")} }},
		{".command[1]", "NUL", func(t *Task) { *t = Task{Command: Exec("echo", "\x00")} }},
		{".command", "cannot be combined", func(t *Task) { t.Command = Shell("true") }},
		{".order", "needs processes", func(t *Task) { *t = Task{Command: Shell("true"), Order: chain} }},
		{".resources.cpu", "NaN", func(t *Task) { t.Resources.CPU = Cores(math.NaN()) }},
		{".resources.memory", "did you mean 512Mi?", func(t *Task) { t.Resources.Memory = 512 }},
		{".resources.disk", "from 1Mi to 1Pi", func(t *Task) { t.Resources.Disk = -1 }},
		{".resources.gpu", "not -1", func(t *Task) { t.Resources.GPU = -1 }},
		{".processes[1].name", "duplicate", func(t *Task) { t.Processes[1].Name = "p" }},
		{".processes[0].name", "reserved", func(t *Task) { t.Processes[0].Name = "substorm-x" }},
		{".processes[0].name", "letters", func(t *Task) { t.Processes[0].Name = "a/b" }},
		{".processes[0].final", "cannot be combined", func(t *Task) { t.Processes[0].Final, t.Processes[0].Daemon = true, true }},
		{".processes[0].maxFailures", "not 0", func(t *Task) { t.Processes[0].MaxFailures = new(0) }},
		{".processes", "having done nothing", func(t *Task) { t.Processes[0].Final, t.Processes[1].Ephemeral = true, true }},
		{".order[0]", "is empty", func(t *Task) { t.Order = [][]string{{}} }},
		{".order[0][1]", "no process", func(t *Task) { t.Order = [][]string{{"p", "r"}} }},
		{".order", "p -> q -> p", func(t *Task) { t.Order = [][]string{{"p", "q"}, {"q", "p"}} }},
		{".order[0][1]", "a daemon", func(t *Task) { t.Order, t.Processes[0].Daemon = chain, true }},
		{".order[0][1]", "must be ephemeral", func(t *Task) { t.Order, t.Processes[0].Ephemeral = chain, true }},
		{".order[0][1]", "only one is final", func(t *Task) { t.Order, t.Processes[1].Final = chain, true }},
		{".env.A=B", "letters", func(t *Task) { t.Env = map[string]string{"A=B": ""} }},
		{".env.A", "UTF-8", func(t *Task) { t.Env = map[string]string{"A": "\xff"} }},
		{".envFromFile.A", "needs the path", func(t *Task) { t.EnvFromFile = map[string]string{"A": ""} }},
		{".envFromFile.A", "also set", func(t *Task) { t.Env = map[string]string{"A": "x"}; t.EnvFromFile = t.Env }},
		{".ports[0]", "Aurora picks the number", func(t *Task) { t.Ports = []string{"8080"} }},
		{".ports[1]", "PORT_A_B", func(t *Task) { t.Ports = []string{"a-b", "A_B"} }},
		{".files[0]", "relative path", files("../x")},
		{".files[0]", "relative path", files("/x")},
		{".files[0]", "reserved", files(".logs/x")},
		{".files[1]", "duplicate", files("x", "x")},
		{".files[1]", "duplicate", files("x/y", "x")},
		{".files[1]", "both a file and a directory", files("x", "x/y")},
		{".files[0]", "no content", func(t *Task) { t.Files = []File{{Path: "x"}} }},
		{".files[0]", "the size must be", func(t *Task) {
			t.Files = []File{{Path: "x", SHA256: sum, Size: math.MaxInt64}, {Path: "y", SHA256: sum, Size: 2}}
		}},
		{".files", "64Mi", func(t *Task) {
			t.Files = []File{{Path: "x", SHA256: sum, Size: int64(MaxFileBytes)}, {Path: "y", Content: []byte("x")}}
		}},
		{".files", "1000 files", func(t *Task) {
			for i := range MaxFiles + 1 {
				files(fmt.Sprint(i))(t)
			}
		}},
		{".fetch[0]", "needs a uri", func(t *Task) { t.Fetch = []Fetch{{}} }},
		{".fetch[0].outputFile", "relative", func(t *Task) { t.Fetch = []Fetch{{URI: "u", OutputFile: "../x"}} }},
		{".image", "image reference", func(t *Task) { t.Image = "a b" }},
		{".constraints.host", "either a limit or values", constraint(Constraint{})},
		{".constraints.host", "negated", constraint(Constraint{Limit: 1, Negated: true})},
		{".constraints.host", "empty value", constraint(Constraint{Values: []string{"a", ""}})},
		{".constraints.host", "UTF-8", constraint(Constraint{Values: []string{"\xff"}})},
		{".retryPolicy", "restartScope: Gang instead", func(t *Task) { constraint(Constraint{Limit: 1})(t); t.RetryPolicy.MaxRetryCount = 1 }},
		{".healthCheck", "either command or http", func(t *Task) { t.HealthCheck = &HealthCheck{} }},
		{".healthCheck.http.port", "not one of", func(t *Task) { t.HealthCheck = &HealthCheck{HTTP: &HTTPCheck{Port: "x"}} }},
		{".healthCheck.intervalSeconds", "not 0", func(t *Task) { t.HealthCheck = &HealthCheck{Command: Shell("true"), IntervalSeconds: new(0)} }},
		{".timeoutSeconds", "not 0", func(t *Task) { t.TimeoutSeconds = new(0) }},
		{".processes[0].timeoutSeconds", "not -1", func(t *Task) {
			t.Command, t.Processes = Command{}, []Process{{Name: "a", Command: Shell("true"), TimeoutSeconds: new(-1)}}
		}},
		{".killGraceSeconds", "0 to 55", func(t *Task) { t.KillGraceSeconds = new(56) }},
	} {
		f := sample()
		c.change(&f.Spec.TaskRoles[1].Task)
		wantFault(t, f.Validate(), "spec.taskRoles[1].task"+c.path, c.message)
	}
}

func TestValidateUpdate(t *testing.T) {
	limit := map[string]Constraint{"host": {Limit: 1}}
	old := sample()
	old.Spec.TaskRoles[0].Task.Constraints = limit
	old.SetDefaults()
	for path, change := range map[string]func(*FrameworkSpec){
		"spec.aurora.role":                   func(s *FrameworkSpec) { s.Aurora.Role = "other" },
		"spec.aurora.environment":            func(s *FrameworkSpec) { s.Aurora.Environment = "prod" },
		"spec.executionType":                 func(s *FrameworkSpec) { s.ExecutionType = ExecutionCreate },
		"spec.taskRoles[0].taskNumber":       func(s *FrameworkSpec) { s.TaskRoles[0].TaskNumber = new(2) },
		"spec.taskRoles[1].task.constraints": func(s *FrameworkSpec) { s.TaskRoles[1].Task.Constraints = limit },
	} {
		f := old.Clone()
		change(&f.Spec)
		wantFault(t, f.ValidateUpdate(old), path, "cannot")
	}

	f := old.Clone()
	f.Spec.ExecutionType, f.Spec.TaskRoles[0].TaskNumber, f.Spec.TaskRoles[1].TaskNumber = ExecutionStop, new(0), new(9)
	f.Spec.TaskRoles = append(f.Spec.TaskRoles, TaskRole{Name: "c", Task: Task{Constraints: limit}})
	if err := f.ValidateUpdate(old); err != nil {
		t.Errorf("stopping, scaling and adding a task role: %v", err)
	}
}

func updating(policy UpdatePolicy) func(*Framework) {
	return func(f *Framework) { f.Spec.TaskRoles[0].UpdatePolicy = &policy }
}
