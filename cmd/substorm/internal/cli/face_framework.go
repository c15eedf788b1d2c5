package cli

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/manifest"
)

type frameworkFace struct{ f *framework.Framework }

func (k frameworkFace) listed(now time.Time) table {
	f, counts := k.f, totalCounts(k.f)
	return table{{"NAMESPACE", "NAME", "STATE", "CODE", "RUNNING", "SUCCEEDED", "FAILED", "RETRIES", "AGE", "CONTROLLER", "CLUSTER"}, {
		f.Metadata.Namespace, f.Metadata.Name, stateCell(f), codeCell(f), strconv.Itoa(counts.Running),
		fmt.Sprintf("%d/%d", counts.Succeeded, wantedTasks(f)), strconv.Itoa(counts.Failed), strconv.Itoa(f.Status.Retries()),
		ageCell(f, now), controllerCell(f), f.Metadata.Cluster,
	}}
}

func (k frameworkFace) listedRun(dir stateDir, now time.Time) table {
	f := k.f
	return table{
		{"RUN", "STATE", "CODE", "AGE", "TOOK", "CLUSTER", "SHARED"},
		{strconv.Itoa(f.Metadata.Run), stateCell(f), codeCell(f), ageCell(f, now), tookCell(f), f.Metadata.Cluster, sharedDirOf(dir, &f.Metadata)},
	}
}

func (k frameworkFace) size(*manifest.Document) string {
	return count(wantedTasks(k.f), "task") + " in " + count(len(k.f.Spec.TaskRoles), "task role") + atOnceText(k.f)
}

func (k frameworkFace) counts() string { return countsText(totalCounts(k.f)) }

func (k frameworkFace) active() string {
	total := totalCounts(k.f)
	return count(total.Pending+total.Running+total.Stopping, "task")
}

func (frameworkFace) parts() string { return "--tasks lists its tasks" }

func (k frameworkFace) showStatus(ctx context.Context, a *app, st *state, all bool) error {
	return a.showStatus(ctx, st, k.f, all)
}

func (k frameworkFace) whyFailed(ctx context.Context, a *app, st *state, readsOutput bool) []string {
	f, err := notableOf(ctx, st.service, framework.Ref(k.f))
	if err != nil {
		return nil
	}
	return a.whyFailed(ctx, st.service, f, readsOutput)
}

func (k frameworkFace) introduce(r *runner) (string, *framework.LogQuery) {
	adopted := r.isAdopted(k.f)
	if adopted && k.f.Finished() {
		return "its last run is complete but for its metrics, so this one reads them", nil
	}
	what := count(wantedTasks(k.f), "task")
	if len(k.f.Metadata.RetryOf) > 0 {
		what = "the remaining tasks"
	}
	return r.opening(adopted, what), r.outputQuery(adopted)
}
