package cli

import (
	"io"
	"os"
	"path/filepath"

	"github.com/substorm-dev/substorm/framework/spec"
)

// Work that is submitted with no cluster gets that of the serve which takes it up. A backup from
// before then does not say where its tasks are, so serve also notes its cluster beside the database.

func (d stateDir) lastClusterFile() string { return filepath.Join(string(d), "last-cluster") }

func (a *app) noteLastCluster(dir stateDir, c cluster) {
	err := replaceFile(dir.lastClusterFile(), func(w io.Writer) error {
		_, err := io.WriteString(w, c.name)
		return err
	})
	if err != nil {
		a.warnf("after a restore from a backup, commands will need --cluster: %v", err)
	}
}

// clusterSince returns the cluster of a serve that has started since some unfinished work was submitted, or "".
func (d stateDir) clusterSince(o spec.Object) string {
	info, err := os.Stat(d.lastClusterFile())
	if err != nil || o.Finished() || info.ModTime().Before(o.Meta().CreationTimestamp) {
		return ""
	}
	name, _ := os.ReadFile(d.lastClusterFile()) // --cluster can say it again
	return string(name)
}
