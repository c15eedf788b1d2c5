package procs

import (
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

func TestASignalToTheHostsGroupMissesACommandThatIsStarting(t *testing.T) {
	slow.Test(t)
	const inOwnGroup = "SUBSTORM_TEST_IN_OWN_GROUP"
	if os.Getenv(inOwnGroup) == "" {
		host := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		host.Env, host.SysProcAttr = append(os.Environ(), inOwnGroup+"=1"), &syscall.SysProcAttr{Setpgid: true}
		if output, err := host.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return
	}
	k, err := NewKeeper(slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT)
	go func() {
		for range time.Tick(500 * time.Microsecond) {
			_ = syscall.Kill(-os.Getpid(), syscall.SIGINT)
		}
	}()
	family := k.NewFamily()
	for i := range 100 {
		child, err := family.Start(Command{Script: "exit 7", Stdout: os.Stdout, Stderr: os.Stderr, Check: i%2 == 0})
		if err != nil {
			t.Fatal(err)
		}
		if code, err := child.Wait(); code != 7 {
			t.Fatalf("command %d ended with %d, %v", i, code, err)
		}
		child.Release()
	}
	family.Kill()
	if err := k.Close(); err != nil {
		t.Error(err)
	}
}
