package executor

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"
)

// This file has the ways in which the Mesos agent ends a task, in its own words. None gives a grace period.

// fetchFirst runs the fetcher, whose reasons for failing are only in the file stderr.
func (e *execution) fetchFirst() (end Status, ok bool) {
	if !e.agent.isReal() {
		return Status{}, true
	}
	ctx, cancel := context.WithTimeout(e.killed, e.agent.config.Timing.FetchTimeout)
	defer cancel()
	err := fetchAll(ctx, e.task.Fetch, string(e.dir))
	how := "exited with status 1"
	switch {
	case err == nil:
		return Status{}, true
	case e.killed.Err() != nil:
		return Status{Killed, "Killed before delivery to the executor"}, false
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		how = "terminated with signal Killed"
	}
	e.note("stderr", "%v", err)
	e.log.Warn("the fetcher failed", "cause", err)
	return Status{Failed, fmt.Sprintf("Failed to launch container: Failed to fetch all URIs for container '%s': %s", uuid.NewString(), how)}, false
}

// watchQuota measures all of the executor's directory, fetched files included, where Thermos measures only the sandbox.
func (e *execution) watchQuota(ctx context.Context) {
	for e.agent.isReal() && e.task.Disk > 0 && sleep(ctx, e.agent.config.Timing.QuotaInterval) {
		if used := (e.dir.WholeUsage() + 1023) &^ 1023; used > e.task.Disk {
			e.exceed(fmt.Sprintf("Disk usage (%s) exceeds quota (%s)", size(used), size(e.task.Disk)))
			return
		}
	}
}

// exceed ends the task for the first limit that it breaks.
func (e *execution) exceed(message string) {
	select {
	case e.overLimit <- message:
	default:
	}
}

var memoryStatistics = strings.Fields(`cache rss rss_huge shmem mapped_file dirty writeback swap pgpgin pgpgout pgfault pgmajfault
	inactive_anon active_anon inactive_file active_file unevictable`)

// overMemory has a cgroup's statistics. A cgroup never gets past its limit, so that is also the most that it has used.
func overMemory(limit, used int64) string {
	var text strings.Builder
	fmt.Fprintf(&text, "Memory limit exceeded: Requested: %s Maximum Used: %[1]s\n\nMEMORY STATISTICS: \n", size(limit))
	for _, prefix := range []string{"", "total_"} {
		for _, name := range memoryStatistics {
			fmt.Fprintf(&text, "%s%s %d\n", prefix, name, map[string]int64{"rss": used, "active_anon": used}[name])
		}
	}
	return text.String()
}

// size takes the largest unit that loses nothing.
func size(bytes int64) string {
	units := []string{"B", "KB", "MB", "GB", "TB"}
	for ; bytes != 0 && bytes%1024 == 0 && len(units) > 1; units = units[1:] {
		bytes /= 1024
	}
	return fmt.Sprint(bytes, units[0])
}
