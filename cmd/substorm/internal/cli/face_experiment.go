package cli

import (
	"context"
	"strconv"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/spec"
)

type experimentFace struct{ e *spec.Experiment }

func (k experimentFace) listed(now time.Time) table {
	e := k.e
	return table{{"NAMESPACE", "EXPERIMENT", "STATE", "RUNNING", "FINISHED", "FAILED", "BEST", "AGE", "CONTROLLER", "CLUSTER"}, {
		e.Metadata.Namespace, e.Metadata.Name, stateCell(e), strconv.Itoa(e.Status.TrialsRunning), budgetText(e),
		strconv.Itoa(failedTrials(&e.Status)), bestCell(e), ageCell(e, now), controllerCell(e), e.Metadata.Cluster,
	}}
}

func (k experimentFace) listedRun(_ stateDir, now time.Time) table {
	e := k.e
	return table{
		{"RUN", "STATE", "FINISHED", "BEST", "AGE", "TOOK", "CLUSTER"},
		{strconv.Itoa(e.Metadata.Run), stateCell(e), budgetText(e), bestCell(e), ageCell(e, now), tookCell(e), e.Metadata.Cluster},
	}
}

func (k experimentFace) size(d *manifest.Document) string {
	return searchText(k.e) + "; a trial has " + frameworkFace{d.Samples[0]}.size(nil)
}

func (k experimentFace) counts() string { return trialsText(k.e) }

func (k experimentFace) active() string {
	return count(k.e.Status.TrialsPending+k.e.Status.TrialsRunning, "trial")
}

func (experimentFace) parts() string { return "--trials lists its trials" }

func (k experimentFace) showStatus(ctx context.Context, a *app, st *state, all bool) error {
	// The first event has the Experiment and its trials as of one moment.
	for e, err := range st.service.WatchTrials(ctx, k.e.Metadata.Ref()) {
		if err != nil {
			return err
		}
		return printLines(a.stdout, a.describeExperiment(ctx, st.service, e.Experiment, e.Trials, all))
	}
	return nil
}

func (k experimentFace) whyFailed(ctx context.Context, a *app, st *state, readsOutput bool) []string {
	return a.whyTrialFailed(ctx, st.service, k.e, framework.Gather(ctx, st.service, k.e).Trials, readsOutput)
}

func (k experimentFace) introduce(r *runner) (opening string, output *framework.LogQuery) {
	e := k.e
	opening = r.opening(r.isAdopted(e), "a search") + ": " + searchText(e)
	if n := concludedTrials(&e.Status); n > 0 {
		opening += ", going on from " + count(n, "finished trial")
	}
	if e.Finished() {
		opening = alreadyFinished(r.nameIn(e.Metadata))
	}
	if r.allOutput {
		output = r.outputQuery(false)
	}
	return opening, output
}
