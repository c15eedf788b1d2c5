package cli_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

var (
	crashSeed  = flag.Uint64("crash.seed", 1, "the seed of the moments at which TestKilledAgainAndAgain kills")
	crashKills = flag.Int("crash.kills", 12, "how often TestKilledAgainAndAgain kills")
)

func TestKilledAgainAndAgain(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	t.Logf("-crash.seed=%d", *crashSeed)
	random, c := rand.New(rand.NewPCG(*crashSeed, 0)), m.cluster()

	// Task i fails once in the ordinary way and then transiently, until its attempt is 3+i. Each
	// attempt waits for its turn, which the test hands out between kills, so the work outlasts them.
	const tasks = 4
	file := m.spec("job", tasks, `
		echo "$FC_TASK_INDEX.$FC_TASK_ATTEMPT_ID" >>"$DIR/starts"
		until [ -e "$DIR/turn.$FC_TASK_INDEX.$FC_TASK_ATTEMPT_ID" ]; do sleep 0.2; done
		((FC_TASK_ATTEMPT_ID == 3 + FC_TASK_INDEX)) || exit $((FC_TASK_ATTEMPT_ID ? 200 : 1))`)
	var attempts []string
	final := map[string]bool{}
	for attempt := range 3 + tasks {
		for index := max(0, attempt-3); index < tasks; index++ {
			attempts = append(attempts, fmt.Sprintf("%d.%d", index, attempt))
			final[attempts[len(attempts)-1]] = attempt == 3+index
		}
	}

	turns, due := 0, tasks
	for kill := range *crashKills {
		for ; turns < (len(attempts)-1)*kill / *crashKills; turns++ {
			m.write("turn."+attempts[turns], "")
			if !final[attempts[turns]] {
				due++
			}
		}
		args, started := []string{"run", file, "--cluster", c.url}, `job: (starting|taking up)`
		if kill > 0 && random.IntN(3) == 0 {
			args, started = []string{"serve", "--cluster", c.url}, `msg=driving`
		}
		// The delay is measured in the time that starting took, so that it suits any machine's speed.
		// Every fourth lets the controller catch up first, so that the kills meet every stage of the work.
		begin, p := time.Now(), m.start(args...)
		p.says(started)
		delay := time.Duration(2 * random.Float64() * float64(time.Since(begin)))
		if kill%4 == 3 {
			m.until("the retries that are due", func() bool { return p.ended() || len(m.words("starts")) >= due })
		} else {
			time.Sleep(delay)
		}
		if p.ended() {
			t.Fatalf("%v ended by itself: %v", args, p.err)
		}
		p.kill()
	}
	for _, attempt := range attempts {
		m.write("turn."+attempt, "")
	}
	m.start("run", file).exits(0).says(`taking up`)

	if diff := cmp.Diff(slices.Sorted(slices.Values(attempts)), slices.Sorted(slices.Values(m.words("starts")))); diff != "" {
		t.Errorf("the attempts that ran (-want +got):\n%s", diff)
	}
	status := m.status("job")
	if !status.Succeeded() || status.RestartCount != len(attempts)-tasks {
		t.Errorf("the outcome is %+v after %d retries, want success after %d", status.AttemptStatus.CompletionStatus, status.RestartCount, len(attempts)-tasks)
	}
	for _, task := range status.AttemptStatus.TaskRole("w").TaskStatuses {
		if want := (framework.RetryPolicyStatus{TotalRetriedCount: 3 + task.Index, AccountableRetriedCount: 1}); task.RetryPolicyStatus != want {
			t.Errorf("w[%d] has %+v, want %+v", task.Index, task.RetryPolicyStatus, want)
		}
	}
	c.wantTasks(len(attempts), 0)
}
