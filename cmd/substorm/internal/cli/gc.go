package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/sqlstore"
	"github.com/substorm-dev/substorm/local"
)

func (a *app) gcCommand() *cobra.Command {
	var options framework.GCOptions
	var keep positiveFlag
	var unknown bool
	cmd := &cobra.Command{
		Use: "gc", Short: "Free old runs, files and local sandboxes",
		Long: `Free the space of runs that have been removed: their sandboxes and shared directories on
this machine, and their files in the database. It is safe while work is running.

By itself gc removes no run, so all that 'substorm runs' lists can still be read and fetched.
--keep, --older-than and --all remove finished runs too. By itself --older-than spares each
name's latest run, and beside --keep or --all it spares the younger ones.

gc looks only in sandboxes and shared in the state directory, and at your shared directories
in $TMPDIR. It follows no link, and leaves running tasks, plain Aurora jobs and your own
folders alone. A shared directory stays while the latest run of another name has it as its sharedDir.

The database remembers the last 100,000 Frameworks that it has removed, and without --unknown
only their folders go. So gc leaves what a 'substorm local' ran for other state directories, the
runs that came after a restored backup, and those that the first release removed. Look with
--dry-run before you give --unknown. A dry run cannot tell how much the database would shrink.`,
		Example: "  substorm gc --dry-run\n  substorm gc --keep 1\n  substorm gc --all --older-than 720h",
		RunE: func(cmd *cobra.Command, _ []string) error {
			selector := firstTyped(cmd, "selector", "kind", "user", "namespace")
			if selector != "" && firstTyped(cmd, "keep", "older-than", "all") == "" {
				return usagef("--%s has no effect without --keep, --older-than or --all, since no run is removed", selector)
			}
			if options.Latest && keep.int != 0 {
				return usagef("--all removes the runs that --keep would spare; give only one of them")
			}
			st, err := a.openState()
			if err != nil {
				return err
			}
			if st.server == nil { // A server's folders are for a gc on its own machine.
				options.TaskDirs, options.SharedRoots = local.EndedTaskDirs(st.dir.sandboxes()), []string{st.dir.shared(), os.TempDir()}
			}
			if unknown {
				options.UnknownUnder = string(st.dir)
			}
			options.Namespace, options.KeptRuns = a.shared.namespace, keep.int
			before := st.dir.databaseSize()
			result, err := st.service.GC(cmd.Context(), options)
			if errors.Is(err, framework.ErrInvalid) {
				return usageError{err}
			}
			return cmp.Or(a.showFreed(result, max(0, before-st.dir.databaseSize()), options.DryRun), err)
		},
	}
	f := cmd.Flags()
	f.Var(&keep, "keep", "remove all but the last `N` runs of each name")
	f.DurationVar(&options.OlderThan, "older-than", 0, "remove only the runs that finished at least this long ago, such as 168h")
	f.BoolVar(&options.Latest, "all", false, "remove the latest run of a finished name too, and so the name")
	f.BoolVar(&unknown, "unknown", false, "remove the folders in the state directory of runs that its database does not know, too")
	f.BoolVar(&options.DryRun, "dry-run", false, "say what would be removed, and remove nothing")
	selectsNames(cmd, &options.Selector)
	return cmd
}

// databaseSize counts the log of its latest changes too.
func (d stateDir) databaseSize() (size int64) {
	for _, path := range []string{d.database(), d.database() + "-wal"} {
		if info, err := os.Stat(path); err == nil {
			size += info.Size()
		}
	}
	return size
}

// freed is the JSON of gc.
type freed struct {
	DryRun bool `json:"dryRun"`
	// Runs are each namespace/name#run.
	Runs        []string                   `json:"runs"`
	Directories []framework.FreedDirectory `json:"directories"`
	// Bytes is the total, of which DatabaseBytes is unknown in a dry run.
	Bytes         int64 `json:"bytes"`
	DatabaseBytes int64 `json:"databaseBytes"`
}

func (a *app) showFreed(result framework.GCResult, databaseBytes int64, dryRun bool) error {
	all := freed{DryRun: dryRun, Runs: []string{}, Directories: []framework.FreedDirectory{}, Bytes: databaseBytes, DatabaseBytes: databaseBytes}
	removed := "removed"
	if dryRun {
		removed = "would remove"
	}
	for _, run := range result.Runs {
		all.Runs = append(all.Runs, fmt.Sprint(run.Key(), "#", run.Meta().Run))
		a.sayf("%s run %d of %s", removed, run.Meta().Run, a.nameIn(*run.Meta()))
	}
	for _, dir := range result.Directories {
		all.Directories, all.Bytes = append(all.Directories, dir), all.Bytes+dir.Bytes
		a.sayf("%s %s (%s)", removed, dir.Path, sizeText(dir.Bytes))
	}
	what := count(len(all.Runs), "run") + " and " + count(len(all.Directories), "folder")
	switch {
	case a.shared.json():
		return printJSON(a.stdout, all)
	case a.server != nil:
		a.sayf("%s %s; 'substorm gc' on the server's machine frees the folders there", removed, count(len(all.Runs), "run"))
	case dryRun:
		a.sayf("would remove %s, and free %s besides any space in the database", what, sizeText(all.Bytes))
	default:
		a.sayf("removed %s, and freed %s, of which %s in the database", what, sizeText(all.Bytes), sizeText(databaseBytes))
	}
	return nil
}

func sizeText(bytes int64) string {
	if bytes < 1000 {
		return count(int(bytes), "byte")
	}
	size, units := float64(bytes)/1000, "kMGTPE"
	for size >= 1000 {
		size, units = size/1000, units[1:]
	}
	return fmt.Sprintf("%.1f %cB", size, units[0])
}

func (a *app) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use: "backup FILE", Short: "Copy the state database safely, even while it is in use",
		Long: `Copy the state database to a new file, as it is at one moment. Work goes on meanwhile.
The copy has specs, files, results and metrics, but no sandboxes or shared directories.

To restore it, end every process that uses the state directory, move state.db* out of
that, and copy the backup to state.db in it.`,
		RunE: func(_ *cobra.Command, args []string) error {
			if a.shared.store != "" {
				return usagef("backup copies a state directory's database; for the PostgreSQL of --store, use pg_dump")
			}
			st, err := a.openState()
			if err != nil {
				return err
			}
			if st.missing {
				return usagef("there is no state in %s to back up", st.dir)
			}
			result := fetched{Path: args[0]}
			err = sqlstore.Backup(trapSignals().first, st.store, result.Path) // A signal must leave no temporary file.
			if errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
				return usageError{err}
			} else if err != nil {
				return err
			}
			info, err := os.Stat(result.Path)
			if err != nil {
				return err
			}
			result.Bytes = info.Size()
			if a.shared.json() {
				return printJSON(a.stdout, result)
			}
			a.sayf("wrote %s (%s)", result.Path, sizeText(result.Bytes))
			return nil
		},
	}
}
