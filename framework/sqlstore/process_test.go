//go:build unix

package sqlstore

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/storetest"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

const childVariable = "SUBSTORM_TEST_CHILD_STORE"

// child is another process that runs the same test, and takes the branch of inChild.
type child struct {
	t   *testing.T
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Scanner
}

// inChild returns the path that the parent gave, if this process is a child.
func inChild() (path string, ok bool) { return os.LookupEnv(childVariable) }

// awaitParent returns when the parent has sent a line, or has gone.
func awaitParent() { _, _ = os.Stdin.Read(make([]byte, 1)) }

func spawn(t *testing.T, path string) *child {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	c := &child{t: t, cmd: exec.CommandContext(ctx, os.Args[0], "-test.run=^"+t.Name()+"$")}
	c.cmd.Env, c.cmd.Stderr = append(os.Environ(), childVariable+"="+path, "GORACE=atexit_sleep_ms=0"), os.Stderr
	out, err := c.cmd.StdoutPipe()
	must(t, err)
	c.out = bufio.NewScanner(out)
	c.in, err = c.cmd.StdinPipe()
	must(t, err)
	must(t, c.cmd.Start())
	t.Cleanup(func() { cancel(); _ = c.cmd.Wait() })
	return c
}

func (c *child) proceed() {
	_, err := c.in.Write([]byte{'\n'})
	must(c.t, err)
}

// rest returns the lines that the child prints until it ends.
func (c *child) rest() (lines []string) {
	for c.out.Scan() {
		lines = append(lines, c.out.Text())
	}
	return lines
}

// expect returns what follows the prefix on the child's next line.
func (c *child) expect(prefix string) string {
	c.t.Helper()
	c.out.Scan()
	line := c.out.Text()
	if !strings.HasPrefix(line, prefix) {
		c.t.Fatalf("the child did not say %q, but:\n%s\n%s", prefix, line, strings.Join(c.rest(), "\n"))
	}
	return line[len(prefix):]
}

// finish lets the child end, and makes sure that its test has passed.
func (c *child) finish() {
	c.t.Helper()
	must(c.t, c.in.Close())
	c.expect("PASS")
	c.rest()
	must(c.t, c.cmd.Wait())
}

// kill sends SIGKILL, and returns the lines that had not been read.
func (c *child) kill() []string {
	c.t.Helper()
	must(c.t, c.cmd.Process.Kill())
	lines := c.rest()
	if err := c.cmd.Wait(); err == nil || !strings.Contains(err.Error(), "killed") {
		c.t.Fatalf("the child ended by itself (%v):\n%s", err, strings.Join(lines, "\n"))
	}
	return lines
}

func sessionFiles(t *testing.T, path string) int {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(lockDir(path), "*"+lockSuffix))
	must(t, err)
	return len(files)
}

func TestAClaimOutlastsAPauseButNotItsProcess(t *testing.T) {
	if path, ok := inChild(); ok {
		s := openAt(t, path)
		s.Drive(storetest.Framework("a"))
		s.Session("one that claims nothing")
		s.Session("one that nobody asks about", "x")
		// This stands for a task, and lives on until the test closes its input.
		task := exec.Command("cat")
		task.Stdin = os.Stdin
		must(t, task.Start())
		fmt.Println("claimed", task.Process.Pid)
		must(t, task.Wait())
		return
	}
	path := newPath(t)
	c := spawn(t, path)
	task, err := strconv.Atoi(c.expect("claimed "))
	must(t, err)
	s := openAt(t, path)
	mine := s.Session("successor")
	must(t, c.cmd.Process.Signal(syscall.SIGSTOP))
	s.Is(mine.Claim(t.Context(), "default/a"), store.ErrClaimed)
	storetest.Equal(t, s.Get("default/a").Framework().Status.Controller, "driver")
	s.Is(s.Store.Remove(t.Context(), "uid-a", storetest.Epoch), store.ErrInUse)

	// Unlike kill, this leaves the task's input open.
	must(t, c.cmd.Process.Kill())
	_, err = c.cmd.Process.Wait()
	must(t, err)
	storetest.Equal(t, s.Get("default/a").Framework().Status.Controller, "")
	s.OK(mine.Claim(t.Context(), "default/a"))
	must(t, syscall.Kill(task, 0))

	s.OK(s.Session("sweeper").Close())
	storetest.Equal(t, sessionFiles(t, path), 1)
	storetest.Equal(t, number(s, fmt.Sprint(`SELECT count(*) FROM rows WHERE section = `, store.ClaimRows)), 1)
	s.OK(s.Store.Close())
	storetest.Equal(t, sessionFiles(t, path), 0)
}

func TestASessionHasOneDescriptor(t *testing.T) {
	s := openAt(t, newPath(t))
	s.Session("warms up the connections", "first")
	before := len(names(t, "/dev/fd"))
	session := s.Session("many")
	for i := range 200 {
		s.OK(session.Claim(t.Context(), fmt.Sprint(i)))
		storetest.Equal(t, s.Holder(fmt.Sprint(i)), "many")
	}
	storetest.Equal(t, len(names(t, "/dev/fd")), before+1)
	s.OK(session.Close())
	storetest.Equal(t, len(names(t, "/dev/fd")), before)
}

func TestProcessesRaceToCreateClaimAndSubmit(t *testing.T) {
	slow.Test(t)
	const processes, rounds = 4, 10
	if path, ok := inChild(); ok {
		fmt.Println("ready")
		awaitParent()
		s := openAt(t, path)
		for range rounds {
			s.OK(submit(t.Context(), s, func(current *store.Object) (*store.Submission, error) {
				if current == nil {
					return &store.Submission{Object: storetest.Framework("a")}, nil
				}
				return storetest.RaiseGeneration(current)
			}))
		}
		err := s.Session("rival").Claim(t.Context(), "serve")
		if !errors.Is(err, store.ErrClaimed) {
			s.OK(err)
		}
		fmt.Println("won", err == nil)
		awaitParent()
		return
	}
	path := filepath.Join(t.TempDir(), "new", "state.db")
	var children []*child
	for range processes {
		c := spawn(t, path)
		c.expect("ready")
		children = append(children, c)
	}
	for _, c := range children {
		c.proceed()
	}
	won := map[string]int{}
	for _, c := range children {
		won[c.expect("won ")]++
	}
	for _, c := range children {
		c.finish()
	}
	storetest.Equal(t, won, map[string]int{"true": 1, "false": processes - 1})
	storetest.Equal(t, openAt(t, path).Get("default/a").Framework().Metadata.Generation, processes*rounds)
}

func submit(ctx context.Context, s *storetest.T, decide func(*store.Object) (*store.Submission, error)) error {
	_, err := s.Store.Submit(ctx, "default/a", decide)
	return err
}

// step is one Save that touches every section that a Save can.
func step(d *storetest.Driver) error {
	d.Resize("worker", d.Ledger.JobCount+1).Retry("worker", d.Ledger.JobCount)
	d.AddJob(fmt.Sprint("job-", d.Ledger.JobCount))
	return d.Try()
}

// steps returns how many are stored, and makes sure that each is whole.
func steps(s *storetest.T) int {
	s.Helper()
	r := s.Load("uid-a").Record
	changes, err := s.Store.Since(s.Context(), "uid-a", 0)
	s.OK(err)
	n := r.Ledger.JobCount
	storetest.Equal(s, []int{len(r.Jobs), len(changes.Tasks), len(changes.Ended.Tasks)}, []int{n, n, n})
	return n
}

func TestSIGKILLLosesNoSaveAndLeavesNoHalf(t *testing.T) {
	slow.Test(t)
	if path, ok := inChild(); ok {
		s := openAt(t, path)
		d := s.Drive(storetest.Framework("a"))
		for {
			s.OK(step(d))
			fmt.Println("saved", d.Ledger.JobCount)
		}
	}
	path := newPath(t)
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 12 {
		c := spawn(t, path)
		last := c.expect("saved ")
		time.Sleep(time.Duration(random.Int64N(int64(10 * time.Millisecond))))
		for _, line := range c.kill() {
			last = strings.TrimPrefix(line, "saved ")
		}
		saved, err := strconv.Atoi(last)
		must(t, err)
		if round%2 == 0 {
			continue // so that the next child is the one to recover
		}
		s := openAt(t, path)
		if n := steps(s); n != saved && n != saved+1 {
			t.Fatalf("%d steps are stored after %d were saved", n, saved)
		}
		s.OK(s.Store.Close())
	}
}

func TestAWriterThatWaitsCanBeCancelledAndBlocksNoReader(t *testing.T) {
	if path, ok := inChild(); ok {
		s := openAt(t, path)
		s.OK(s.Put(storetest.Framework("a")))
		s.OK(submit(t.Context(), s, func(current *store.Object) (*store.Submission, error) {
			fmt.Println("writing")
			awaitParent()
			return storetest.RaiseGeneration(current)
		}))
		return
	}
	path := newPath(t)
	c := spawn(t, path)
	c.expect("writing")
	s := openAt(t, path)
	storetest.Equal(t, s.Get("default/a").Framework().Metadata.Generation, 1)
	_, err := s.Store.Expire(t.Context(), storetest.Epoch)
	s.OK(err)

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	s.Is(submit(ctx, s, storetest.RaiseGeneration), context.DeadlineExceeded)
	c.proceed()
	s.OK(submit(t.Context(), s, storetest.RaiseGeneration))
	storetest.Equal(t, s.Get("default/a").Framework().Metadata.Generation, 3)
	c.finish()
}
