package cli

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/manifest"
)

func (a *app) planCommand() *cobra.Command {
	var flags requestFlags
	cmd := a.readsSpecs(&cobra.Command{
		Use: "plan FILE", Short: "Show what 'substorm submit' would change, and which tasks that replaces",
		Long: `Show what 'substorm submit' would do with the same file and flags: each field that differs from
what was last submitted, what that does to the tasks, and whether the queue and the quota
have room. With -o json, print a list that has a plan for each document. Scripts and changed
files are shown as a diff of up to 200 lines.

Room is judged for each document by itself, and the plan does not hold it. For an Experiment
that is the room for one trial, for a Schedule one firing, and for a Pipeline the worst of the
stages that have yet to start. The queue is judged by the figures that its controller last
stored, and the quota as if all tasks ran at once.

The command changes nothing, and exits 0 even if the submission would be refused.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			documents, c, err := a.readSubmission(cmd, args[0], &flags)
			if err != nil {
				return err
			}
			st, err := a.openState()
			if err != nil {
				return err
			}
			defer func() { a.state = nil }() // so that this command does not even clear fences
			a.showRemarks(documents)
			plans, err := a.plan(cmd.Context(), st, c, documents, framework.PlanOptions{Create: flags.create})
			if err != nil {
				return err
			}
			if a.shared.json() {
				return printList(a.stdout, plans)
			}
			return printLines(a.stdout, a.describePlans(documents, plans))
		},
	})
	flags.register(cmd)
	return cmd
}

// plan returns a plan for each document. With no cluster chosen, it asks the one on which each name is running about the quota.
func (a *app) plan(ctx context.Context, st *state, chosen cluster, documents []manifest.Document, options framework.PlanOptions) ([]*framework.Plan, error) {
	var clusters []cluster
	places := make([]int, len(documents))
	for i, d := range documents {
		c := chosen
		if latest, err := st.service.Summary(ctx, d.Key()); err == nil && !latest.Finished() && c.name == "" && latest.Meta().Cluster != "" {
			c = a.clusterOf(st, latest)
		}
		if places[i] = slices.IndexFunc(clusters, func(known cluster) bool { return known.name == c.name }); places[i] < 0 {
			places[i], clusters = len(clusters), append(clusters, c)
		}
	}
	plans := make([]*framework.Plan, len(documents))
	for place, c := range clusters {
		err := a.connectToPlan(ctx, st, c)
		for i := 0; i < len(documents) && err == nil; i++ {
			if places[i] == place {
				plans[i], err = st.service.Plan(ctx, documents[i].Object(), options)
				err = documents[i].Locate(err)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return plans, nil
}

// connectToPlan does without a cluster that cannot be reached, since only the quota depends on it.
func (a *app) connectToPlan(ctx context.Context, st *state, c cluster) error {
	config := framework.Config{Cluster: c.name}
	if c.isRemote() {
		r, err := a.reach(ctx, c)
		if err == nil {
			config.Client, err = a.newClient(r.config)
		}
		if err != nil {
			a.warnf("the quota cannot be read: %v", err)
		}
	}
	return cmp.Or(ctx.Err(), a.connect(st, config))
}
