// Package clustertest connects a test to the cluster that SUBSTORM_CLUSTER
// names, or without it to an embedded scheduler. It reads these variables too:
//
//	SUBSTORM_ROLE, SUBSTORM_ENVIRONMENT                    as whom jobs run; www-data and test by default
//	SUBSTORM_USERNAME, SUBSTORM_PASSWORD                   the credentials, if any
//	SUBSTORM_TLS_CA, SUBSTORM_TLS_CERT, SUBSTORM_TLS_KEY   the files for HTTPS
//	SUBSTORM_OBSERVER_PORT or SUBSTORM_OBSERVER_URL        where the observers are; port 1338 by default
//	SUBSTORM_ADVERTISE                                     the address at which tasks reach the test
//
// Some of Substorm's own cluster tests are skipped unless they have more. With SUBSTORM_TEST_ADMINISTRATOR=1
// they also set a quota, and ask for a snapshot, a backup and reconciliations. That of a lost task needs an
// administrator's account. Those of a Pipeline and of PyTorch need SUBSTORM_TEST_SHARED_DIR, a directory that
// the agents share, and the second needs PyTorch on them.
package clustertest

import (
	"cmp"
	"os"
	"strconv"
	"testing"

	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

// Cluster is where a test may run jobs. It may be in use, so the test touches only its own.
type Cluster struct {
	Client *realis.Client
	// Config is the Client's, for a test that needs a second one.
	Config realis.Config
	// Embedded is nil on a real cluster.
	Embedded          *local.Scheduler
	Role, Environment string
	// Advertise is the address at which a real cluster's tasks reach the test.
	Advertise string
}

// IsReal reports whether SUBSTORM_CLUSTER names a cluster.
func IsReal() bool {
	address := os.Getenv("SUBSTORM_CLUSTER")
	return address != "" && address != "embedded"
}

// ConnectReal is Connect for a test that has nothing to show on the embedded scheduler, and is skipped there.
func ConnectReal(t testing.TB) Cluster {
	t.Helper()
	if !IsReal() {
		t.Skip("needs a cluster in SUBSTORM_CLUSTER")
	}
	return Connect(t, local.Config{})
}

// Connect returns a cluster whose client closes when the test ends. The
// configuration is for the embedded scheduler, if that is what the test gets.
func Connect(t testing.TB, embedded local.Config) Cluster {
	t.Helper()
	c := Cluster{Role: cmp.Or(os.Getenv("SUBSTORM_ROLE"), "www-data"), Environment: cmp.Or(os.Getenv("SUBSTORM_ENVIRONMENT"), "test")}
	if !IsReal() {
		c.Embedded, c.Client = localtest.New(t, embedded)
		c.Config = c.Embedded.ClientConfig()
		return c
	}
	port, err := strconv.Atoi(cmp.Or(os.Getenv("SUBSTORM_OBSERVER_PORT"), "0"))
	if err != nil {
		t.Fatalf("SUBSTORM_OBSERVER_PORT: %v", err)
	}
	c.Advertise = os.Getenv("SUBSTORM_ADVERTISE")
	c.Config = realis.Config{
		Cluster:      os.Getenv("SUBSTORM_CLUSTER"),
		Username:     os.Getenv("SUBSTORM_USERNAME"),
		Password:     realis.NewSecret(os.Getenv("SUBSTORM_PASSWORD")),
		TLS:          realis.TLS{CA: os.Getenv("SUBSTORM_TLS_CA"), CertFile: os.Getenv("SUBSTORM_TLS_CERT"), KeyFile: os.Getenv("SUBSTORM_TLS_KEY")},
		ObserverPort: port,
		ObserverURL:  os.Getenv("SUBSTORM_OBSERVER_URL"),
	}
	if c.Client, err = realis.New(c.Config); err != nil {
		t.Fatalf("the cluster in SUBSTORM_CLUSTER: %v", err)
	}
	t.Cleanup(func() { _ = c.Client.Close() }) // it cannot fail
	return c
}
