package clustertest_test

import (
	"testing"

	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/clustertest"
	"github.com/substorm-dev/substorm/local/localtest"
)

func TestTheVariablesNameAClusterAndItsCredentials(t *testing.T) {
	named := localtest.Start(t, local.Config{Simulate: true, Users: []local.User{{Name: "ci", Password: "p"}}})
	for name, value := range map[string]string{
		"CLUSTER": named.URL(), "USERNAME": "ci", "PASSWORD": "p", "ROLE": "r", "ENVIRONMENT": "devel",
		"TLS_CA": "", "TLS_CERT": "", "TLS_KEY": "",
	} {
		t.Setenv("SUBSTORM_"+name, value)
	}
	c := clustertest.Connect(t, local.Config{})
	if err := c.Client.Snapshot(t.Context()); err != nil || named.Calls()["snapshot"] != 1 || c.Embedded != nil || c.Role != "r" || c.Environment != "devel" {
		t.Errorf("got %v from %+v", err, c)
	}
}
