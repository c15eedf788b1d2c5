package cli_test

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/internal/testkit/firstrelease"
	"github.com/substorm-dev/substorm/realis"
)

const manyFrameworks = 1000

// BenchmarkSubmitAndLaunch submits a file of small Frameworks that differ, and has serve launch them until all are
// listed as running. It adds up the processor time of the two commands: with the first release, with this one, and with
// this one through a server. The scheduler is a process of its own, which is not counted. Give it -benchtime 1x.
func BenchmarkSubmitAndLaunch(b *testing.B) {
	patience = 5 * time.Minute
	release := firstrelease.Command(b)
	var first, local, served launchCost
	for b.Loop() {
		first.add(submitAndLaunch(b, release))
		local.add(submitAndLaunch(b, "substorm"))
		served.add(submitThroughAServer(b))
	}
	b.ReportMetric(0, "ns/op")
	for name, cost := range map[string]launchCost{"first": first, "local": local, "server": served} {
		b.ReportMetric(cost.submit.Seconds()/float64(b.N), name+"-submit-cpu-s")
		b.ReportMetric(cost.serve.Seconds()/float64(b.N), name+"-serve-cpu-s")
	}
	b.ReportMetric(first.total()/local.total(), "first/local")
	b.ReportMetric(served.total()/local.total(), "server/local")
}

// launchCost is the processor time of submit and of serve.
type launchCost struct{ submit, serve time.Duration }

func (c *launchCost) add(more launchCost) {
	c.submit, c.serve = c.submit+more.submit, c.serve+more.serve
}
func (c *launchCost) total() float64 { return (c.submit + c.serve).Seconds() }

func costOf(submit, serve *process) launchCost {
	serve.signal(syscall.SIGINT)
	<-serve.done
	used := func(p *process) time.Duration { return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime() }
	return launchCost{used(submit), used(serve)}
}

func submitAndLaunch(b *testing.B, program string) launchCost {
	m, c := machineWithManyFrameworks(b)
	start := func(args ...string) *process { return m.startCommand(exec.Command(program, args...)) }
	submit := start("submit", "many.yaml", "--cluster", c.url).exits(0)
	serve := start("serve", "--cluster", c.url)
	awaitMany(c, start)
	return costOf(submit, serve)
}

func submitThroughAServer(b *testing.B) launchCost {
	m, c := machineWithManyFrameworks(b)
	token := strings.TrimSpace(m.start("token", "create", "--user", "tester", "--admin").exits(0).output())
	serve := m.start("serve", "--cluster", c.url, "--listen", "127.0.0.1:0")
	user := &machine{TB: b, dir: m.dir, env: append([]string{"SUBSTORM_SERVER=" + serve.says(apiURL.String()), "SUBSTORM_TOKEN=" + token}, m.env...)}
	user.env = append(user.env, "SUBSTORM_STATE_DIR=")
	submit := user.start("submit", "many.yaml").exits(0)
	awaitMany(c, m.start)
	return costOf(submit, serve)
}

func machineWithManyFrameworks(b *testing.B) (*machine, *cluster) {
	const document = `---
apiVersion: substorm/v1
kind: Framework
metadata: {name: job%[1]d}
spec:
  taskRoles:
  - name: role%[2]d
    task:
      command: python3 count.py --shard %[1]d
      env: {SEED: "%[1]d"}
      resources: {cpu: 0.1, memory: %[3]dMi, disk: 64Mi}
`
	m := machineOf(b)
	m.env = append(m.env, "SUBSTORM_POLL_INTERVAL=")
	var file strings.Builder
	for i := range manyFrameworks {
		fmt.Fprintf(&file, document, i, i%7, 64+i%50)
	}
	m.write("many.yaml", file.String())
	return m, m.cluster("--simulate", "--agents", "100")
}

// awaitMany asks the scheduler first, which leaves the processors to the commands that are measured.
func awaitMany(c *cluster, start func(args ...string) *process) {
	c.m.until("the launches", func() bool {
		last, err := c.client.Tasks(c.m.Context(), realis.Query{Role: "tester", Offset: manyFrameworks - 1, Limit: 1})
		c.m.must(err)
		return len(last) == 1
	})
	c.m.until("the Frameworks to run", func() bool {
		return strings.Count(start("list", "--state", "Running").exits(0).output(), "\ndefault ") == manyFrameworks
	})
}
