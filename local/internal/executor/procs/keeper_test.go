package procs

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"
)

// SUBSTORM_TEST_BASH names another bash to try, such as the 3.2 that macOS has.
func TestMain(m *testing.M) {
	bash = cmp.Or(os.Getenv("SUBSTORM_TEST_BASH"), bash)
	m.Run()
}

// inBothWays runs a test with marks, where there are any, and with sessions.
func inBothWays(t *testing.T, test func(*testing.T, *Keeper)) {
	for name, marks := range map[string]bool{"marks": true, "sessions": false} {
		t.Run(name, func(t *testing.T) {
			if _, err := exec.LookPath("ps"); marks && !marksWork() || !marks && err != nil {
				t.Skip("not possible on this system")
			}
			k, err := newKeeper(slog.New(slog.DiscardHandler), marks)
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() {
				if err := k.Close(); err != nil && !errors.Is(err, os.ErrClosed) {
					t.Error(err)
				}
			})
			test(t, k)
		})
	}
}

// tree is a shell with children in and out of its group. They share one pipe,
// which therefore ends when the last of them has died.
type tree struct {
	family *Family
	child  *Child
	output *os.File
}

func startTree(t *testing.T, k *Keeper) tree {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	family := k.NewFamily()
	child, err := family.Start(Command{
		Script: `trap '' TERM HUP; (sleep 600 &); set -m; bash -c 'set -m; sleep 600 & echo ready; wait' & wait`,
		Env:    []string{"PATH=" + os.Getenv("PATH")}, Stdout: w, Stderr: w,
	})
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		family.Kill()
		if code, err := child.Wait(); code != -int(syscall.SIGKILL) || err != nil {
			t.Errorf("the shell ended with %d, %v", code, err)
		}
		child.Release()
		_ = r.Close()
	})
	if line, err := bufio.NewReader(r).ReadString('\n'); line != "ready\n" {
		t.Fatalf("got %q, %v", line, err)
	}
	return tree{family, child, r}
}

func (tr tree) diesWithin(d time.Duration) bool {
	_ = tr.output.SetReadDeadline(time.Now().Add(d))
	_, err := io.Copy(io.Discard, tr.output)
	return err == nil
}

func TestKillEndsOneFamily(t *testing.T) {
	inBothWays(t, func(t *testing.T, k *Keeper) {
		doomed, other := startTree(t, k), startTree(t, k)
		doomed.family.Kill()
		if !doomed.diesWithin(time.Minute) || other.diesWithin(50*time.Millisecond) {
			t.Error("the wrong processes died")
		}
		if _, err := doomed.family.Start(Command{Script: "true"}); err == nil {
			t.Error("a killed family started a process")
		}
	})
}

func TestACommandDoesNotHoldTheGuardsPipe(t *testing.T) {
	inBothWays(t, func(t *testing.T, k *Keeper) {
		family := k.NewFamily()
		defer family.Kill()
		const script = `for fd in {3..30}; do [ ! -p /dev/fd/$fd ] || exit $fd; done`
		// The second runs in the launcher's own shell, whose arguments it must not see.
		for _, command := range []Command{{Script: script}, {Script: script + "; [ $# = 0 ]\nexit", Check: true}} {
			command.Stdout, command.Stderr = os.Stdout, os.Stderr
			child, err := family.Start(command)
			if err != nil {
				t.Fatal(err)
			}
			if code, err := child.Wait(); code != 0 || err != nil {
				t.Errorf("%q ended with %d, %v", command.Script, code, err)
			}
			child.Release()
		}
	})
}

func TestTheGuardKillsWhenItsPipeCloses(t *testing.T) {
	inBothWays(t, func(t *testing.T, k *Keeper) {
		first, second := startTree(t, k), startTree(t, k)
		if err := k.lifeline.Close(); err != nil {
			t.Fatal(err)
		}
		if !first.diesWithin(time.Minute) || !second.diesWithin(time.Minute) {
			t.Error("processes survived")
		}
	})
}

// guardOf finds the one process that reads the keeper's pipe.
func guardOf(t *testing.T, k *Keeper) int {
	pipe, _ := k.guardIn.Stat()
	readers := slices.DeleteFunc(allPIDs(), func(pid int) bool {
		stdin, _ := os.Stat(fmt.Sprintf("/proc/%d/fd/0", pid))
		return !os.SameFile(stdin, pipe)
	})
	if len(readers) != 1 {
		t.Fatalf("the guards are %v", readers)
	}
	return readers[0]
}

// Editors and CI runners stop a program by killing all its descendants, which
// misses a task's orphans. The guard must be left to kill those.
func TestTheGuardIsOutsideTheHostsTreeAndSession(t *testing.T) {
	inBothWays(t, func(t *testing.T, k *Keeper) {
		if runtime.GOOS != "linux" || os.Getpid() == 1 {
			t.Skip("needs /proc, and an init to adopt the guard")
		}
		table := processTable()
		if guard := table[guardOf(t, k)]; guard.parent == os.Getpid() || table[guard.parent].parent == os.Getpid() || guard.session == table[os.Getpid()].session {
			t.Errorf("the guard is %+v, and the host is %d", guard, os.Getpid())
		}
	})
}

func TestAKilledGuardIsReplaced(t *testing.T) {
	inBothWays(t, func(t *testing.T, k *Keeper) {
		if !k.marks() {
			t.Skip("a new guard does not know the sessions that its predecessor was told of")
		}
		tr := startTree(t, k)
		if err := errors.Join(syscall.Kill(guardOf(t, k), syscall.SIGKILL), k.lifeline.Close()); err != nil {
			t.Fatal(err)
		}
		if !tr.diesWithin(time.Minute) {
			t.Error("processes survived")
		}
	})
}
