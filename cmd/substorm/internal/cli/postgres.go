package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework/pgstore"
	"github.com/substorm-dev/substorm/framework/sqlstore"
)

// openPostgres gives a state the store at a URL.
func (st *state) openPostgres(url string) (err error) {
	if st.postgres, err = pgstore.Describe(url); err != nil {
		return usagef("--store: %w", err)
	}
	st.store, err = pgstore.Open(context.Background(), url)
	return err
}

// copiedState is the JSON of copy-state.
type copiedState struct {
	pgstore.Copied
	Store string `json:"store"`
	// SetAside is the new path of the state directory's database.
	SetAside string `json:"setAside"`
}

func (a *app) copyStateCommand() *cobra.Command {
	return &cobra.Command{
		Use: "copy-state", Short: "Copy the state database into the PostgreSQL of --store",
		Long: `Copy the state directory's database into PostgreSQL, which must have had no work yet.
First end any serve that uses the directory. Its tasks on a cluster run on, and
'substorm serve --store URL' goes on with them.

The old database is then renamed, because work would run twice if both were used.`,
		Example: "  substorm copy-state --store postgres://substorm@db.example.com/substorm",
		RunE: func(_ *cobra.Command, _ []string) error {
			if a.shared.store == "" {
				return usagef("give --store, the URL of the PostgreSQL database to copy into")
			}
			dir, err := a.shared.findStateDir()
			if err != nil {
				return err
			}
			if _, err := os.Stat(dir.database()); errors.Is(err, fs.ErrNotExist) {
				return usagef("there is no state in %s to copy", dir)
			}
			to, err := a.openState()
			if err != nil {
				return err
			}
			from, err := sqlstore.Open(dir.database())
			if err != nil {
				return err
			}
			result := copiedState{Store: to.postgres}
			// A signal must not come between the copy and the renaming.
			result.Copied, err = pgstore.Copy(trapSignals().first, to.store, from)
			if closeErr := from.Close(); err != nil {
				return fmt.Errorf("copying %s: %w", dir.database(), errors.Join(err, closeErr))
			}
			if result.SetAside, err = dir.setDatabaseAside(); err != nil {
				return fmt.Errorf("the state has been copied, but %s must never be used again; move it away: %w", dir.database(), err)
			}
			if a.shared.json() {
				return printJSON(a.stdout, result)
			}
			a.sayf("copied %s, %d of them unfinished, to %s", count(result.Runs, "run"), result.Unfinished, result.Store)
			a.sayf("the old database is now %s; from now on give --store, or set SUBSTORM_STORE", result.SetAside)
			return nil
		},
	}
}

// setDatabaseAside renames the database, and its log if another process has it open.
func (d stateDir) setDatabaseAside() (path string, _ error) {
	path = d.database() + ".copied-" + time.Now().UTC().Format("20060102T150405Z")
	for _, suffix := range []string{"", "-wal", "-shm"} {
		if err := os.Rename(d.database()+suffix, path+suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	return path, nil
}
