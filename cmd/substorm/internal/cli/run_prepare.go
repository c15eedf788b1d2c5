package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/manifest"
)

func (r *runner) refuseQueue(f *framework.Framework) error {
	if f.Spec.Queue == "" || r.server != nil {
		return nil
	}
	return &framework.FieldError{Field: "spec.queue", Message: "queues apply only under 'substorm serve --queues'; use 'substorm submit', or name no queue"}
}

// prepare makes every check that can refuse the run, and then a controller. It records nothing.
func (r *runner) prepare(cmd *cobra.Command, documents []manifest.Document) (err error) {
	ctx := r.signals.first
	if r.cluster, err = r.chosenCluster(); err != nil {
		return err
	}
	if err := r.meetServer(); err != nil {
		return err
	}
	if err := r.planTakeUp(ctx, documents); err != nil {
		return err
	}
	return r.connectToRun(cmd, identitiesOf(documents), func() error { return r.checkAllFit(documents) })
}

// meetServer has the runner leave the driving to the server, if there is one.
func (r *runner) meetServer() error {
	if r.server == nil {
		return nil
	}
	info, err := r.server.info()
	r.served, r.cluster = true, cluster{name: info.Cluster}
	return err
}

// connectToRun gives the state a controller that drives work on the runner's cluster. checkFit is called for the embedded scheduler.
func (r *runner) connectToRun(cmd *cobra.Command, identities []framework.Aurora, checkFit func() error) (err error) {
	if r.server != nil {
		return nil
	}
	if err := cmp.Or(r.checkAgentFlags(cmd, r.cluster), checkAccessFlags(cmd, r.cluster)); err != nil {
		return err
	}
	if !r.cluster.isRemote() {
		if err := checkFit(); err != nil {
			return err
		}
		if _, err = r.createState(); err != nil {
			return err
		}
		return r.embed(r.state, r.agents.config(), embeddedPollInterval, r.logger(""))
	}
	way, err := r.reach(r.signals.first, r.cluster, identities...)
	if err != nil {
		return err
	}
	if len(way.withoutCron) > 0 {
		r.warnf("this account may not schedule cron jobs in the Aurora role %s, so the guarantees are weaker: a launch that gets "+
			"no answer cannot be fenced off, and may run twice; ask for scheduleCronJob and descheduleCronJob", strings.Join(way.withoutCron, " or "))
	}
	if _, err = r.createState(); err != nil {
		return err
	}
	r.remember(r.state.dir, r.cluster)
	return r.connectRemote(r.state, way)
}

func identitiesOf(documents []manifest.Document) (identities []framework.Aurora) {
	for _, d := range documents {
		for _, f := range frameworksOf(d) {
			identities = append(identities, f.Spec.Aurora)
		}
	}
	return identities
}
