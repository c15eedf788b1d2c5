package zktest_test

import (
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/internal/testkit/zktest"
)

func TestNodesSurviveARestartUnlessItIsEmpty(t *testing.T) {
	slow.Test(t)
	server := zktest.Start(t)
	conn := server.Connect()
	if _, err := conn.Create("/kept", nil, 0, zk.WorldACL(zk.PermAll)); err != nil {
		t.Fatal(err)
	}
	conn.Close()
	for _, step := range []struct {
		restart func()
		want    bool
	}{{server.Restart, true}, {server.RestartEmpty, false}} {
		step.restart()
		conn := server.Connect()
		if got, _, err := conn.Exists("/kept"); err != nil || got != step.want {
			t.Fatalf("Exists = %v, %v; want %v", got, err, step.want)
		}
		conn.Close()
	}
}
