package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// embeddedCluster is the cluster of the Frameworks that run on an in-process scheduler.
const embeddedCluster = "embedded"

// cluster is where Frameworks run. The zero value is no choice at all.
type cluster struct {
	// name is what a Framework remembers: embeddedCluster, or an address in its normal form.
	name string
	// given is the address as the user wrote it, if they did. Only that tells whether they chose plain http.
	given string
	// entry is set if the cluster was named as in clusters.json.
	entry  *realis.ClusterEntry
	access access
}

func (c cluster) isRemote() bool { return c.name != "" && c.name != embeddedCluster }

// chosenCluster returns what --cluster names. It makes no connection.
func (a *app) chosenCluster() (cluster, error) {
	text := strings.TrimSpace(a.shared.cluster)
	if text == "" || text == embeddedCluster {
		return cluster{name: text}, nil
	}
	entry, err := findClusterEntry(text)
	if err != nil {
		return cluster{}, err
	}
	config := realis.Config{Cluster: text}
	if entry != nil {
		addressOnly := *entry
		addressOnly.AuthMechanism = ""
		config = realis.Config{Entry: &addressOnly}
	}
	client, err := realis.New(config)
	if err != nil {
		return cluster{}, fmt.Errorf("--cluster: %w", err)
	}
	c := cluster{name: client.Cluster(), given: text, entry: entry, access: a.shared.access}
	c.access.Kerberos = entry != nil && entry.UsesKerberos()
	return c, client.Close()
}

// clusterOf returns the cluster that some work remembers. Flags take precedence over what is remembered of it.
// Through a server there is none, since only the server goes there.
func (a *app) clusterOf(st *state, w spec.Object) cluster {
	if st.server != nil {
		return cluster{}
	}
	c := cluster{name: w.Meta().Cluster}
	if c.name == "" && a.shared.cluster == "" {
		c.name = st.dir.clusterSince(w)
	}
	if c.isRemote() {
		given, remembered := a.shared.access, st.dir.recall(c.name)
		if chosen, _ := a.chosenCluster(); chosen.name == c.name { // whoever found the work has reported any error
			given, c.given = chosen.access, chosen.given
		}
		c.access = given.or(remembered)
	}
	return c
}

func auroraConfigRoot() string { return cmp.Or(os.Getenv("AURORA_CONFIG_ROOT"), "/etc/aurora") }

// clusterEntries reads clusters.json from where Aurora's own client does. The user's entries win.
func clusterEntries() (entries map[string]realis.ClusterEntry, files []string, err error) {
	files = []string{filepath.Join(auroraConfigRoot(), "clusters.json")}
	if home, err := os.UserHomeDir(); err == nil {
		files = append(files, filepath.Join(home, ".aurora", "clusters.json"))
	}
	entries = map[string]realis.ClusterEntry{}
	for _, file := range files {
		found, err := realis.LoadClusters(file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, nil, err
		}
		maps.Copy(entries, found)
	}
	return entries, files, nil
}

// findClusterEntry returns nil for what is an address rather than a name.
func findClusterEntry(text string) (*realis.ClusterEntry, error) {
	if strings.ContainsAny(text, ":/,@") {
		return nil, nil
	}
	entries, files, err := clusterEntries()
	if entry, found := entries[text]; found {
		return &entry, nil
	}
	if err != nil || strings.Contains(text, ".") || text == "localhost" {
		return nil, err
	}
	known := ""
	if len(entries) > 0 {
		known = ", only " + strings.Join(slices.Sorted(maps.Keys(entries)), ", ")
	}
	return nil, usagef("--cluster: there is no cluster %q in %s%s; for a host of that name, write http://%s",
		text, strings.Join(files, " or "), known, text)
}
