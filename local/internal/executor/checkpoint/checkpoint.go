// Package checkpoint is what the executor leaves on disk for the observer.
package checkpoint

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// TaskState is the runner's view of a task.
type TaskState string

// A task is active while its regular processes run, cleaning while they answer
// SIGTERM, and finalizing while its final processes run. The rest are ends.
const (
	TaskActive     TaskState = "ACTIVE"
	TaskCleaning   TaskState = "CLEANING"
	TaskFinalizing TaskState = "FINALIZING"
	TaskSuccess    TaskState = "SUCCESS"
	TaskFailed     TaskState = "FAILED"
	TaskKilled     TaskState = "KILLED"
	TaskLost       TaskState = "LOST"
)

// Ended reports whether s is a task's last state.
func (s TaskState) Ended() bool { return s != TaskActive && s != TaskCleaning && s != TaskFinalizing }

// RunState is the state of one run of a process.
type RunState string

// A run stays forked if its command cannot be started, and is then lost. It is
// killed if it dies of a signal.
const (
	RunForked  RunState = "FORKED"
	RunRunning RunState = "RUNNING"
	RunSuccess RunState = "SUCCESS"
	RunFailed  RunState = "FAILED"
	RunKilled  RunState = "KILLED"
	RunLost    RunState = "LOST"
)

// Record is the state of one task.
type Record struct {
	Name, User        string
	Ports             map[string]int
	State             TaskState
	Launched, Changed time.Time
	// AgentPID is the process that runs the task, and with which the task dies.
	AgentPID int
	// Runs has the runs of each process that has started, oldest first.
	Runs map[string][]Run
}

// Run is one run of a process.
type Run struct {
	State       RunState
	PID         int
	Start, Stop time.Time
	// Code is the exit code, -N for signal N, or -1 if the runner killed the run by force.
	Code int
}

// Dir is the executor's directory for one task.
type Dir string

func tasksDir(workDir string) string { return filepath.Join(workDir, "tasks") }

// For returns the directory of a task, unless id cannot name one.
func For(workDir, id string) (Dir, error) {
	if id == "" || id == "." || id == ".." || strings.ContainsAny(id, "/\x00") {
		return "", fmt.Errorf("the task id %q cannot name a directory", id)
	}
	return Dir(filepath.Join(tasksDir(workDir), id)), nil
}

// Prepare creates the parent of all tasks' directories.
func Prepare(workDir string) error { return os.MkdirAll(tasksDir(workDir), 0o700) }

// IDs lists the tasks that have a directory.
func IDs(workDir string) []string {
	entries, _ := os.ReadDir(tasksDir(workDir)) // no directory, no tasks
	ids := make([]string, len(entries))
	for i, entry := range entries {
		ids[i] = entry.Name()
	}
	return ids
}

// Join returns the path of a file in d.
func (d Dir) Join(name string) string { return filepath.Join(string(d), name) }

// Sandbox is the working directory of the task's processes.
func (d Dir) Sandbox() string { return d.Join("sandbox") }

// TaskFile holds the expanded task as JSON.
func (d Dir) TaskFile() string { return d.Join("task.json") }

// LogDir is the directory of a run's stdout and stderr, relative to the sandbox.
func LogDir(process string, run int) string { return path.Join(".logs", process, strconv.Itoa(run)) }

func (d Dir) recordFile() string { return d.Join("checkpoints/state.json") }

// Write replaces the record, so that a reader sees the old one or the new one.
func (d Dir) Write(r *Record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	name := d.recordFile()
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(name+".new", data, 0o644); err != nil {
		return err
	}
	return os.Rename(name+".new", name)
}

// Read returns the record. There is none for a task that never began to run.
func (d Dir) Read() (*Record, error) {
	data, err := os.ReadFile(d.recordFile())
	if err != nil {
		return nil, err
	}
	r := new(Record)
	return r, json.Unmarshal(data, r)
}

// InUse reports whether the task may still be running. It errs towards yes.
func (d Dir) InUse() bool {
	r, err := d.Read()
	if err != nil {
		// A task has no record while Mesos's fetcher works for it, which takes minutes at most.
		info, err := os.Stat(string(d))
		return err != nil || time.Since(info.ModTime()) < time.Hour
	}
	return !r.State.Ended() && r.AgentPID > 0 && syscall.Kill(r.AgentPID, 0) != syscall.ESRCH
}

// DiskUsage measures the sandbox as Thermos does: the blocks of files and the
// size of links, with directories free and anything unreadable left out.
func (d Dir) DiskUsage() int64 { return usage(d.Sandbox()) }

// WholeUsage is DiskUsage with what lies beside the sandbox.
func (d Dir) WholeUsage() int64 { return usage(string(d)) }

func usage(dir string) (total int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				total += occupied(info)
			}
		}
		return nil
	})
	return total
}

func occupied(info fs.FileInfo) int64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && info.Mode().IsRegular() {
		return 512 * stat.Blocks
	}
	return info.Size()
}
