package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/substorm-dev/substorm/framework/report"
	"github.com/substorm-dev/substorm/framework/spec"
)

func (a *app) reportCommand() *cobra.Command {
	flags := reportFlags{output: choice{value: "text", among: []string{"text", "html", "csv", "json"}}}
	cmd := a.takesName(&cobra.Command{
		Use: "report NAME", Short: "Write an HTML report, or export task attempts, trials or stages as CSV or JSON",
		Long: `Write one HTML file that needs no network: NAME.html, unless --to says where.
With -o csv or -o json, print a Framework's task attempts, an Experiment's trials or a Pipeline's stages.
A --to that ends in .html, .csv or .json chooses that format. A file is replaced only once the
new one is whole. The exit status is 0 whatever the work's verdict.`,
		Example: "  substorm report tune\n  substorm report tune --to trials.csv",
		RunE: func(cmd *cobra.Command, args []string) error {
			format, err := flags.format()
			if err != nil {
				return err
			}
			ctx, printed := cmd.Context(), flags.to == "-" || flags.to == "" && format != "html"
			if !printed {
				ctx = trapSignals().first // so that no temporary file is left
			}
			st, ref, name, err := a.findReported(ctx, args[0])
			if err != nil {
				return err
			}
			write := func(w io.Writer) error {
				return errors.Join(report.Write(ctx, st.service, ref, report.Format(format), w), ctx.Err())
			}
			if printed {
				return write(a.stdout)
			}
			target := destination(flags.to, name+"."+format)
			a.shared.output.value = flags.output.value // This command's -o hides the shared one.
			return a.save(target, flags.force || flags.to == target || isReport(target), write)
		},
	})
	cmd.Flags().StringVar(&flags.to, "to", "", "the file or directory to write to, or - for standard output (a `path`)")
	cmd.Flags().BoolVar(&flags.force, "force", false, "replace a file that is no report, and that --to does not name itself")
	addWithVariables(cmd.Flags(), func(f *pflag.FlagSet) {
		f.VarP(&flags.output, "output", "o", "html, csv or json")
		f.Lookup("output").DefValue = "html" // which text, every other command's default, means here
	})
	completeFlag(cmd, "output", cobra.FixedCompletions(flags.output.among[1:], cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

type reportFlags struct {
	output choice
	to     string
	force  bool
}

// format goes by the file's name, and else by -o. Text and JSON go with any name, since they also say how to tell the result.
func (f *reportFlags) format() (string, error) {
	named := map[string]string{".html": "html", ".htm": "html", ".csv": "csv", ".json": "json"}[strings.ToLower(filepath.Ext(f.to))]
	switch asked := f.output.value; {
	case named == "" && asked == "text":
		return "html", nil
	case named == "":
		return asked, nil
	case asked != named && asked != "text" && asked != "json":
		return "", usagef("-o %s and --to %s ask for different formats", asked, f.to)
	}
	return named, nil
}

// findReported returns the run whose report is asked for, and what to call its file.
func (a *app) findReported(ctx context.Context, name string) (st *state, ref, fileName string, _ error) {
	st, o, err := a.find(ctx, name)
	if err != nil {
		return nil, "", "", err
	}
	if fileName = o.Meta().Name; a.runs.chosen.int != 0 {
		fileName = fmt.Sprint(fileName, ".run", o.Meta().Run)
	}
	if schedule, ok := o.(*spec.Schedule); ok {
		if o, err = latestChild(ctx, st, schedule); err != nil {
			return nil, "", "", err
		}
	}
	return st, o.Meta().Ref(), fileName, nil
}

func isReport(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	is := report.IsHTML(file)
	return file.Close() == nil && is
}
