//go:build unix

package manifest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
)

func TestAValueReachesItsProcessAsText(t *testing.T) {
	slow.Test(t)
	const value = "it's \"a\": [b] #\n- $(OUT) $$ $(FC_TASK_INDEX) `echo no`; " + x + " {{mesos.instance}} \\ é * "
	_, client := localtest.New(t, local.Config{})
	controller, err := framework.New(framework.Config{Client: client, PollInterval: 50 * time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = controller.Close() })

	const show = `printf "<%s>" ` + x + ` "` + x + `" ''` + x + `'' "$V"`
	for name, c := range map[string]struct {
		tuning
		words int
	}{
		"native": {tuning{trial: nativeTrial(`env: {V: '` + x + `'}, command: '` + show + ` > "$OUT"; echo loss=1'`)}, 4},
		"pod": {tuning{more: fileCollector("/katib/m.log"), trial: jobTrial(`containers: [{name: c, env: [{name: V, value: '` + x + `'}], ` +
			`command: [sh, -c, '` + show + ` $(V) "$1" > "$OUT"; echo loss=1 > /katib/m.log', sh, '` + x + `']}]`)}, 6},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			out := filepath.Join(t.TempDir(), "out")
			c.parameter = listOf(value)
			d := readOne(t, c.String(), Options{Namespace: name, Env: map[string]string{"OUT": out}})
			wantWarnings(t, Document{Warnings: d.Warnings[len(d.Warnings)-1:]}, "is quoted for the shell")
			f := trialWith(t, stored(t, d.Experiment), value)
			if final, err := controller.Run(ctx, f); err != nil || !final.Status.Succeeded() {
				t.Fatal(final, err)
			}
			want := ""
			for range c.words {
				want += fmt.Sprintf("<%s>", value)
			}
			if got, err := os.ReadFile(out); err != nil || string(got) != want {
				t.Errorf("got %q, %v; want %q", got, err, want)
			}
			metrics, err := controller.Metrics(ctx, f.Key())
			if err != nil || len(metrics.Attempts) != 1 {
				t.Fatal(metrics, err)
			}
			same(t, []spec.Metric{{Name: "loss", Min: "1", Max: "1", Latest: "1", Count: 1}}, metrics.Attempts[0].Metrics)
		})
	}
}
