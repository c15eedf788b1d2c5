package procs

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"syscall"
)

// Command is a script for bash to run.
type Command struct {
	Script, Dir string
	Env         []string
	// Profile, if set, is a file that this bash and every nested one read first.
	Profile        string
	Stdout, Stderr *os.File
	// Check marks a health check. It has the default signal handling, where a
	// task's process ignores SIGINT and SIGPIPE, and it is never taken for an orphan.
	Check bool
}

// launcher prepares a process and becomes its shell. It holds the guard's pipe as
// descriptor 3 until it can be recognised, so the guard cannot act too early. Its
// arguments are the script, the mark, the signals to ignore and the profile.
// Its first act is to say on descriptor 4 that it is out of the host's process group.
// Redirections on the last exec would make bash 3.2 pass on a copy of the pipe.
// Only a new bash treats signals as ignored from its start, or reads the profile. A
// concealed script that needs neither, such as a Framework's check, runs in this one.
const launcher = `echo >&4; exec 4>&-
if [ "$2" = 0 ]; then echo "+$$" >&3; else ulimit -S -x "$2" || exit 126; fi
[ -z "$3" ] || trap '' $3
[ -z "$4" ] || export BASH_ENV="$4"
exec 3>&- </dev/null
[ "$3$4" ] || [ -z "$_script1" ] || { set --; ` + evalCarried + `; }
exec "$0" -c "$1"`

// evalCarried runs a script that conceal has put in variables.
const evalCarried = `eval "unset _script1 _script2; $_script1$_script2"`

// endsByExit matches a script whose last line is a plain exit.
var endsByExit = regexp.MustCompile(`\nexit( \d+)?\n?$`)

// conceal returns what to give to bash -c in place of a script, and the variables that then carry it.
// Every user can read a process's arguments, and a Framework's script holds its variables and small files.
//
// Under -c, bash may become the script's last command, which then gets the signals. Under eval it never
// does. So only a script that ends by exiting, as a Framework's does, is sure to behave the same.
func conceal(script string) (argument string, carriers []string) {
	if !endsByExit.MatchString(script[max(0, len(script)-16):]) {
		return script, nil
	}
	// One variable could not hold the longest script and its own name.
	half := len(script) / 2
	return evalCarried, []string{"_script1=" + script[:half], "_script2=" + script[half:]}
}

// Child is a started command. Its owner calls Wait and then Release.
type Child struct {
	family *Family
	shell  *exec.Cmd
	// holder leads the shell's process group, as Thermos's coordinator does, so
	// that the shell may call setsid. It ends at once, and stays a zombie until
	// Release so that no other process can be given the group's id.
	holder *exec.Cmd
	reaped bool // guarded by family.mu
}

// Start runs a command in a process group of its own, with no terminal.
func (f *Family) Start(c Command) (*Child, error) {
	for {
		child, launched, err := f.launch(c)
		if err != nil || launched {
			return child, err
		}
		code, err := child.Wait()
		child.Release()
		// A new process is in the host's group for a moment, and dies of a Ctrl-C that comes then. It has run nothing.
		if !slices.Contains(groupSignals, syscall.Signal(-code)) {
			return nil, errors.Join(fmt.Errorf("%s ended at once, with code %d", bash, code), err)
		}
	}
}

// groupSignals are those that a terminal or a supervisor sends to a whole process group, and that the host may survive.
var groupSignals = []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}

// launch starts the launcher, and reports whether that has lived to its first act.
func (f *Family) launch(c Command) (child *Child, launched bool, err error) {
	word, w, err := os.Pipe()
	if err != nil {
		return nil, false, err
	}
	defer func() { _ = word.Close() }()
	child, err = f.fork(c, w)
	_ = w.Close() // nothing was written through this descriptor
	if err != nil {
		return nil, false, err
	}
	n, _ := word.Read(make([]byte, 1))
	// One that was killed with its family is for the caller to wait for, like any other.
	return child, n == 1 || f.isKilled(), nil
}

func (f *Family) isKilled() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.killed
}

func (f *Family) fork(c Command, word *os.File) (*Child, error) {
	mark, ignored := f.mark, "INT PIPE"
	if c.Check {
		ignored = ""
		if mark != 0 {
			mark++
		}
	}
	script, carriers := conceal(c.Script)
	shell := exec.Command(bash, "-c", launcher, bash, script, strconv.FormatUint(mark, 10), ignored, c.Profile)
	shell.Dir, shell.Env, shell.Stdout, shell.Stderr = c.Dir, slices.Concat(carriers, c.Env), c.Stdout, c.Stderr
	shell.ExtraFiles = []*os.File{f.keeper.lifeline, word}
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	child := &Child{family: f, shell: shell}

	f.mu.Lock()
	defer f.mu.Unlock()
	if f.killed {
		return nil, errors.New("the task has ended")
	}
	if f.keeper.marks() && !c.Check {
		child.holder = exec.Command(bash, "-c", "")
		child.holder.Env, child.holder.SysProcAttr = []string{}, &syscall.SysProcAttr{Setpgid: true}
		if err := child.holder.Start(); err != nil {
			return nil, err
		}
		_ = child.holder.Process.Kill() // which spares it the loading of bash
		shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: child.holder.Process.Pid}
		// The group is in the host's session, so the shell must give up the host's terminal.
		if terminal, err := os.OpenFile("/dev/tty", os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
			defer func() { _ = terminal.Close() }()
			shell.Stdin, shell.SysProcAttr.Noctty = terminal, true
		}
	}
	if err := shell.Start(); err != nil {
		if child.holder != nil {
			_ = child.holder.Wait() // only to reap it
		}
		return nil, err
	}
	f.children[child] = true
	return child, nil
}

// PID is the shell's process id.
func (c *Child) PID() int { return c.shell.Process.Pid }

// Signal signals the shell alone, if it is still there.
func (c *Child) Signal(sig syscall.Signal) { _ = c.shell.Process.Signal(sig) }

// Wait returns the shell's exit code, or -N if it died of signal N. It fails if
// something else in the host process has reaped the shell.
func (c *Child) Wait() (int, error) {
	err := c.shell.Wait()
	c.family.mu.Lock()
	c.reaped = true
	c.family.mu.Unlock()
	if c.shell.ProcessState == nil {
		return 0, err
	}
	if status, ok := c.shell.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return -int(status.Signal()), nil
	}
	return c.shell.ProcessState.ExitCode(), nil
}

// Kill kills the shell and what is left of its process group, or without marks its session.
func (c *Child) Kill() {
	c.family.mu.Lock()
	defer c.family.mu.Unlock()
	c.kill()
}

func (c *Child) kill() {
	if !c.family.children[c] {
		return
	}
	if c.holder != nil {
		_ = syscall.Kill(-c.holder.Process.Pid, syscall.SIGKILL) // the group may be empty
	} else if !c.family.keeper.marks() {
		// Stopped, the shell keeps its children, and cannot take their death for its own success.
		c.Signal(syscall.SIGSTOP)
		c.killSession()
	}
	c.Signal(syscall.SIGKILL)
}

// Release kills what the shell left in its group, and forgets the child.
func (c *Child) Release() {
	f := c.family
	f.mu.Lock()
	defer f.mu.Unlock()
	c.kill()
	delete(f.children, c)
	if c.holder != nil {
		_ = c.holder.Wait() // only to reap it
	}
	if !f.keeper.marks() {
		fmt.Fprintf(f.keeper.lifeline, "-%d\n", c.PID())
	}
}

// killSession kills the shell's session and all descendants of its members.
func (c *Child) killSession() {
	leader := c.PID()
	c.family.keeper.killUntilGone(func() (alive int) {
		table := processTable()
		if _, taken := table[leader]; taken && c.reaped {
			return 0 // an id is given out again only when its session is empty
		}
		for pid, p := range table {
			for ancestor, steps := pid, 0; !p.zombie && ancestor > 1 && steps < len(table); steps++ {
				if table[ancestor].session == leader {
					if syscall.Kill(pid, syscall.SIGKILL) == nil {
						alive++
					}
					break
				}
				ancestor = table[ancestor].parent
			}
		}
		return alive
	})
}

// process is one row of the system's process table.
type process struct {
	parent, session int
	zombie          bool
}
