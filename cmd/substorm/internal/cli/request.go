package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/manifest"
)

// requestFlags are about one submission, and not about the spec. They have no variables, which would outlast it.
type requestFlags struct {
	key     string
	create  bool
	against []string
}

func (f *requestFlags) registerKey(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.key, "request-key", "", "a `key` that makes the command safe to repeat: a repeat finds the first one's run, and starts nothing")
}

func (f *requestFlags) register(cmd *cobra.Command) {
	f.registerKey(cmd)
	cmd.Flags().BoolVar(&f.create, "create", false, "refuse a name whose run has not finished, in place of changing that run")
	cmd.Flags().StringSliceVar(&f.against, "planned-against", nil, "refuse if the runs have changed or finished since the plan that printed this `value`")
}

// apply puts the flags in the documents. An empty value is refused, since it may come of a variable that was not set.
func (f *requestFlags) apply(cmd *cobra.Command, documents []manifest.Document) error {
	switch {
	case cmd.Flags().Changed("request-key") && f.key == "":
		return usagef("--request-key is empty")
	case cmd.Flags().Changed("planned-against") && (len(f.against) != len(documents) || slices.Contains(f.against, "")):
		return usagef("--planned-against needs a value for each of the file's %s, with commas between; 'substorm plan' prints it", count(len(documents), "document"))
	}
	keys := map[string]bool{}
	for i, d := range documents {
		meta := d.Object().Meta()
		if f.key != "" {
			meta.RequestKey = f.key
		}
		if f.key != "" && i > 0 { // Each document is a request of its own.
			meta.RequestKey += fmt.Sprintf(" (document %d)", i+1)
		}
		if len(f.against) > 0 {
			meta.PlannedAgainst = f.against[i]
		}
		if meta.RequestKey != "" && keys[meta.RequestKey] {
			return usageError{d.Locate(&framework.FieldError{Field: "metadata.requestKey", Message: "is that of an earlier document; give each its own"})}
		}
		keys[meta.RequestKey] = true
	}
	return nil
}

// readSubmission returns the documents of a file as they are to be submitted, and the chosen cluster.
func (a *app) readSubmission(cmd *cobra.Command, path string, flags *requestFlags) ([]manifest.Document, cluster, error) {
	documents, err := a.readDocuments(cmd, path)
	if err == nil {
		err = flags.apply(cmd, documents)
	}
	if err != nil {
		return nil, cluster{}, err
	}
	c, err := a.clusterFitting(cmd, documents) // only the user knows how large the agents of a serve are
	return documents, c, err
}
