package realis

import (
	"cmp"
	"io"
	"os"
	"path"
	"strings"
)

// ClusterEntry is one cluster of Aurora's clusters.json.
type ClusterEntry struct {
	Name string `json:"name"`

	// ZK lists ZooKeeper hosts, separated by commas. ZKPort, 2181 by default, is
	// the port of those that have none. SchedulerZKPath defaults to /aurora/scheduler.
	ZK              string `json:"zk,omitempty"`
	ZKPort          int    `json:"zk_port,omitempty"`
	SchedulerZKPath string `json:"scheduler_zk_path,omitempty"`

	// SchedulerURI is used when ZK is empty, and is read like Config.Cluster.
	SchedulerURI string `json:"scheduler_uri,omitempty"`

	// ProxyURL is the base of the links that [Client.JobURL] makes. As with
	// Aurora's own client, calls do not go through it.
	ProxyURL string `json:"proxy_url,omitempty"`

	// AuthMechanism is what the scheduler demands. With BASIC, [New] insists on credentials,
	// and with any other but UNAUTHENTICATED on Config.Authorize. Package realis/kerberos has that for KERBEROS.
	AuthMechanism string `json:"auth_mechanism,omitempty"`

	// AgentRoot and AgentRunDirectory locate sandboxes. See [ClusterEntry.SandboxPattern].
	AgentRoot         string `json:"slave_root,omitempty"`
	AgentRunDirectory string `json:"slave_run_directory,omitempty"`
}

const maxClustersFile = 4 << 20

// LoadClusters reads a clusters.json file and returns its entries by name. Keys
// that are not fields of [ClusterEntry] belong to other tools and are ignored.
func LoadClusters(file string) (map[string]ClusterEntry, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, invalidf("reading clusters: %w", err)
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, maxClustersFile+1))
	if err != nil {
		return nil, invalidf("reading clusters: %w", err)
	}
	if len(data) > maxClustersFile {
		return nil, invalidf("%s is larger than %d bytes", file, maxClustersFile)
	}
	clusters, err := parseClusters(data)
	if err != nil {
		return nil, invalidf("%s: %w", file, err)
	}
	return clusters, nil
}

func (e ClusterEntry) address() (address, error) {
	if err := refuseCredentials(e.ZK + e.ProxyURL); err != nil {
		return address{}, err
	}
	switch {
	case e.ZK != "":
		return parseZooKeeper(e.ZK, cmp.Or(e.ZKPort, defaultZooKeeperPort), e.SchedulerZKPath)
	case e.SchedulerURI != "":
		return parseAddress(e.SchedulerURI)
	}
	return address{}, invalidf("cluster %q has neither zk nor scheduler_uri", e.Name)
}

// UsesKerberos reports whether the cluster's auth_mechanism is KERBEROS.
func (e ClusterEntry) UsesKerberos() bool { return strings.EqualFold(e.AuthMechanism, "KERBEROS") }

func (e ClusterEntry) checkAuth(c Config) error {
	switch strings.ToUpper(e.AuthMechanism) {
	case "", "UNAUTHENTICATED":
	case "BASIC":
		if !c.hasCredentials() {
			return invalidf("cluster %q has auth_mechanism %s, which needs a user name and password", e.Name, e.AuthMechanism)
		}
	case "KERBEROS":
		if c.Authorize == nil {
			return invalidf("cluster %q has auth_mechanism %s, which needs an Authorize hook from package realis/kerberos", e.Name, e.AuthMechanism)
		}
	default:
		if c.Authorize == nil {
			return invalidf("cluster %q has auth_mechanism %s, which needs an Authorize hook", e.Name, e.AuthMechanism)
		}
	}
	return nil
}

// SandboxPattern returns the shell pattern that matches a Thermos task's
// sandbox on its agent. The defaults are /var/lib/mesos and latest.
func (e ClusterEntry) SandboxPattern(taskID string) string {
	return path.Join(cmp.Or(e.AgentRoot, "/var/lib/mesos"), "slaves/*/frameworks/*/executors",
		"thermos-"+taskID, "runs", cmp.Or(e.AgentRunDirectory, "latest"), "sandbox")
}
