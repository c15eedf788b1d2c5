package spec

import (
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/internal/lazy"
)

const (
	maxProcesses  = 100
	maxEnvSources = 1000
	maxPathBytes  = 4000
	maxPorts      = 100
	maxRuns       = 100 // Thermos fails a process after this many
	maxKillGrace  = 55  // Thermos has 60 s for this and the final processes together
)

var (
	tooManyFiles = fmt.Sprintf("a task's files exceed the limit of %d files and %v in all; use fetch or sharedDir for data", MaxFiles, MaxFileBytes)

	processName  = nameRule{lazy.Regexp(`^\w[\w.-]*$`), 100, "at most 100 letters, digits, underscores, dots and hyphens, and not start with a dot or hyphen"}
	portName     = nameRule{lazy.Regexp(`^[A-Za-z][\w-]*$`), 63, "a name that starts with a letter, such as http: Aurora picks the number"}
	variableName = nameRule{lazy.Regexp(`^[A-Za-z_][\w.-]*$`), math.MaxInt, "letters, digits, underscores, dots and hyphens, and start with a letter or underscore"}
	shellName    = nameRule{lazy.Regexp(`^[A-Za-z_]\w*$`), math.MaxInt, "letters, digits and underscores, and not start with a digit"}
	httpPath     = nameRule{lazy.Regexp(`^/[!-~]*$`), math.MaxInt, "a path that starts with /, in ASCII with no spaces"}
	sha256Sum    = lazy.Regexp(`^[0-9a-f]{64}$`)
)

func (c *checker) task(at string, t *Task) {
	c.retryPolicy(at+".retryPolicy", t.RetryPolicy)
	c.resources(at+".resources", t.Resources)
	if len(t.Processes) == 0 {
		hasProgram := !t.Command.IsZero() || t.Image != ""
		c.require(hasProgram, at, "needs a command or processes, or an image")
		if hasProgram {
			c.program(at, t, &t.allProcesses()[0])
		}
		c.require(len(t.Order) == 0, at+".order", "needs processes to put in order")
	} else {
		c.require(t.Command.IsZero(), at+".command", "cannot be combined with processes")
		c.require(len(t.Args) == 0, at+".args", "cannot be combined with processes")
		c.processes(at, t)
	}
	c.env(at+".env", t.Env)
	for _, name := range sortedKeys(t.EnvFromFile) {
		field, file := at+".envFromFile."+name, t.EnvFromFile[name]
		c.name(field, name, shellName)
		c.require(file != "", field, "needs the path of a file on the agent")
		c.text(field, file)
		_, twice := t.Env[name]
		c.require(!twice, field, "is also set in env")
	}
	c.text(at+".workingDir", t.WorkingDir)
	c.ports(at+".ports", t.Ports)
	c.files(at+".files", t.Files)
	for i, fetch := range t.Fetch {
		c.require(fetch.URI != "", item(at+".fetch", i), "needs a uri")
		c.text(item(at+".fetch", i), fetch.URI)
		c.text(item(at+".fetch", i)+".outputFile", fetch.OutputFile)
		c.require(fetch.OutputFile == "" || isLocalPath(fetch.OutputFile), item(at+".fetch", i)+".outputFile", "must be a relative path without ..")
	}
	c.image(at, t.Image, t.ImagePullPolicy)
	c.volumes(at+".volumes", t.Volumes, t.HasImage())
	for _, attribute := range sortedKeys(t.Constraints) {
		c.constraint(at+".constraints."+attribute, attribute, t.Constraints[attribute])
	}
	if h := t.HealthCheck; h != nil {
		c.healthCheck(at+".healthCheck", h, t.Ports)
		c.require(h.Process == "" || slices.ContainsFunc(t.allProcesses(), func(p Process) bool { return p.Name == h.Process && !p.Final }),
			at+".healthCheck.process", "%q is not one of the task's processes, or is a final one", h.Process)
	}
	c.between(at+".timeoutSeconds", t.TimeoutSeconds, 1, maxSeconds)
	c.between(at+".killGraceSeconds", t.KillGraceSeconds, 0, maxKillGrace)
	c.between(at+".podGracefulDeletionTimeoutSec", t.PodGracefulDeletionTimeoutSec, 0, maxSeconds)
}

func (c *checker) resources(at string, r Resources) {
	c.require(r.CPU == 0 || r.CPU >= 0.001 && r.CPU <= 100_000, at+".cpu", "must be from 0.001 to 100000, not %v", r.CPU)
	for i, size := range []Bytes{r.Memory, r.Disk} {
		field := at + []string{".memory", ".disk"}[i]
		c.require(size >= 0 && size <= 1024*TiB, field, "must be from 1Mi to 1Pi, not %v", size)
		c.require(size == 0 || size >= MiB, field, "%d bytes is less than 1Mi; did you mean %dMi?", size, size)
	}
	c.between(at+".gpu", &r.GPU, 0, 1024)
}

func (c *checker) command(at string, command Command) {
	c.require(strings.TrimSpace(command.Shell) != "" || len(command.Args) > 0, at, "is empty")
	c.require(command.Shell == "" || len(command.Args) == 0, at, "is both a script and a list of arguments")
	c.text(at, command.Shell)
	for i, arg := range command.Args {
		c.require(i > 0 || arg != "", item(at, i), "must name a program")
		c.text(item(at, i), arg)
	}
}

func (c *checker) env(at string, env map[string]string) {
	for _, name := range sortedKeys(env) {
		c.name(at+"."+name, name, variableName)
		c.text(at+"."+name, env[name])
	}
}

func (c *checker) envSources(at string, sources []EnvSource) {
	c.require(len(sources) <= maxEnvSources, at, "has %d sources; the limit is %d", len(sources), maxEnvSources)
	for i, source := range sources {
		field := item(at, i)
		c.require(source.Path != "", field, "needs the path of a file or a directory on the agent")
		c.text(field+".path", source.Path)
		c.require(source.Name == "" || source.Prefix == "", field+".prefix", "is for a directory, so it cannot be combined with a name")
		if source.Name != "" {
			c.name(field+".name", source.Name, shellName)
		}
		if source.Prefix != "" {
			c.name(field+".prefix", source.Prefix, shellName)
		}
	}
}

// roster leaves the templates' syntax to the controller's own checks.
func (c *checker) roster(at string, r Roster, hasBarrier bool) {
	c.require(hasBarrier || len(r.Env)+len(r.Files) == 0, at, "needs spec.barrier")
	c.env(at+".env", r.Env)
	c.require(len(r.Files) <= MaxFiles, at+".files", "has %d files; the limit is %d", len(r.Files), MaxFiles)
	for _, name := range sortedKeys(r.Files) {
		c.require(isLocalPath(name), at+".files."+name, "must be a relative path without . or ..")
		c.text(at+".files."+name, name+r.Files[name])
	}
}

func (c *checker) processes(at string, t *Task) {
	c.require(len(t.Processes) <= maxProcesses, at+".processes", "has %d processes; the limit is %d", len(t.Processes), maxProcesses)
	byName := map[string]Process{}
	for i, p := range t.Processes {
		field := item(at+".processes", i)
		c.name(field+".name", p.Name, processName)
		c.require(!strings.HasPrefix(p.Name, "substorm-"), field+".name", "must not start with \"substorm-\", which is reserved")
		_, twice := byName[p.Name]
		c.require(!twice, field+".name", "duplicate process %q", p.Name)
		byName[p.Name] = p
		c.program(field, t, &p)
		c.image(field, p.Image, p.ImagePullPolicy)
		c.require(!p.OnAgent || p.Image == "", field+".onAgent", "cannot be combined with an image")
		c.volumes(field+".volumes", p.Volumes, t.ImageOf(&p) != "")
		if h := p.StartupCheck; h != nil {
			c.require(p.IsSidecar(), field+".startupCheck", "is only for a sidecar, which is both a daemon and ephemeral")
			c.require(h.Process == "", field+".startupCheck.process", "must be left out, because the check is this process's own")
			c.healthCheck(field+".startupCheck", h, t.Ports)
		}
		c.envSources(field+".envFrom", p.EnvFrom)
		c.require(!p.Final || !p.Daemon && !p.Ephemeral, field+".final", "cannot be combined with daemon or ephemeral")
		c.between(field+".timeoutSeconds", p.TimeoutSeconds, 1, maxSeconds)
		c.between(field+".maxFailures", p.MaxFailures, 1, maxRuns)
		c.between(field+".minDuration", p.MinDuration, 0, maxSeconds)
		c.env(field+".env", p.Env)
		c.text(field+".workingDir", p.WorkingDir)
	}
	c.require(slices.ContainsFunc(t.Processes, func(p Process) bool { return !p.Ephemeral && !p.Final }),
		at+".processes", "needs a process that is neither ephemeral nor final, or the task would succeed having done nothing")
	c.order(at+".order", t.Order, byName)
}

func (c *checker) order(at string, order [][]string, byName map[string]Process) {
	edges := map[string][]string{}
	for i, chain := range order {
		c.require(len(chain) > 0, item(at, i), "is empty")
		for j, name := range chain {
			field := item(item(at, i), j)
			p, known := byName[name]
			c.require(known, field, "there is no process %q", name)
			if j == 0 {
				continue
			}
			before := byName[chain[j-1]]
			c.require(!before.Daemon || before.IsSidecar(), field, "%s would never start: it follows %s, a daemon", name, before.Name)
			c.require(!before.Ephemeral || before.IsSidecar() || p.Ephemeral, field, "%s must be ephemeral to follow %s, which is", name, before.Name)
			c.require(before.Final == p.Final, field, "%s and %s cannot be ordered: only one is final", before.Name, name)
			edges[before.Name] = append(edges[before.Name], name)
		}
	}
	if len(c.all) == 0 {
		cycle := findCycle(edges)
		c.require(cycle == nil, at, "forms a cycle: %s", strings.Join(cycle, " -> "))
	}
}

func (c *checker) ports(at string, ports []string) {
	c.require(len(ports) <= maxPorts, at, "has %d ports; the limit is %d", len(ports), maxPorts)
	seen := map[string]bool{}
	for i, port := range ports {
		c.name(item(at, i), port, portName)
		variable := strings.ToUpper(strings.ReplaceAll(port, "-", "_"))
		c.require(!seen[variable], item(at, i), "duplicate port: an earlier one is PORT_%s too", variable)
		seen[variable] = true
	}
}

func isLocalPath(name string) bool { return name != "." && fs.ValidPath(name) }

func (c *checker) files(at string, files []File) {
	isFile, isDir, size := map[string]bool{}, map[string]bool{}, int64(0)
	for i, file := range files {
		field := item(at, i)
		c.text(field, file.Path)
		c.require(len(file.Path) <= maxPathBytes, field, "has a path of %d bytes; the limit is %d", len(file.Path), maxPathBytes)
		c.require(isLocalPath(file.Path), field, "%q must be a relative path without . or ..", file.Path)
		if len(file.Path) > maxPathBytes || !isLocalPath(file.Path) {
			return
		}
		top, _, _ := strings.Cut(file.Path, "/")
		c.require(top != ".logs" && top != ".substorm", field, "%s is reserved in a sandbox", top)
		c.require(file.Content != nil || sha256Sum().MatchString(file.SHA256), field, "%s has no content; set Content, or use ReadFiles", file.Path)
		c.require(!isFile[file.Path] && !isDir[file.Path], field, "duplicate path %q", file.Path)
		isFile[file.Path] = true
		for end := strings.LastIndexByte(file.Path, '/'); end > 0 && !isDir[file.Path[:end]]; end = strings.LastIndexByte(file.Path[:end], '/') {
			dir := file.Path[:end]
			c.require(!isFile[dir], field, "%q is both a file and a directory", dir)
			isDir[dir] = true
		}
		c.require(file.Size >= 0 && file.Size <= int64(MaxFileBytes), field, "the size must be from 0 to %d, not %d", int64(MaxFileBytes), file.Size)
		size += max(file.Size, int64(len(file.Content)))
	}
	c.require(len(files) <= MaxFiles && size <= int64(MaxFileBytes), at, "%s", tooManyFiles)
}

func (c *checker) constraint(at, attribute string, k Constraint) {
	c.require(attribute != "", at, "needs the name of an attribute")
	c.require(k.Limit >= 0 && k.Limit <= maxTasks, at, "the limit must be from 1 to %d, not %d", maxTasks, k.Limit)
	c.require((k.Limit > 0) != (len(k.Values) > 0), at, "needs either a limit or values")
	c.require(k.Limit == 0 || !k.Negated, at, "a limit cannot be negated")
	c.require(!slices.Contains(k.Values, ""), at, "has an empty value")
	c.text(at, attribute+" "+strings.Join(k.Values, " "))
}

func (c *checker) healthCheck(at string, h *HealthCheck, ports []string) {
	c.require(h.Command.IsZero() != (h.HTTP == nil), at, "needs either command or http")
	if h.HTTP == nil {
		c.command(at+".command", h.Command)
	} else {
		c.require(slices.Contains(ports, h.HTTP.Port), at+".http.port", "%q is not one of the task's ports", h.HTTP.Port)
		if h.HTTP.Path != "" {
			c.name(at+".http.path", h.HTTP.Path, httpPath)
		}
	}
	c.between(at+".initialIntervalSeconds", h.InitialIntervalSeconds, 0, 86_000)
	c.between(at+".intervalSeconds", h.IntervalSeconds, 1, 86_000)
	c.between(at+".timeoutSeconds", h.TimeoutSeconds, 1, 3600)
	c.between(at+".maxConsecutiveFailures", h.MaxConsecutiveFailures, 0, 1_000_000)
}
