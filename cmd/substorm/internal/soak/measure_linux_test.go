package soak

import (
	"bufio"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/realis"
)

// settle waits until there is nothing but what belongs to the residents, of which there are 1 or 0.
func (w *world) settle(residents int) {
	// The store keeps removed records for ten minutes. Backdating them has serve drop them now, as it would then.
	_, err := w.db.Exec(`UPDATE heads SET due = '2000' || substr(due, 5) WHERE removed`)
	w.must(err)
	strays := func(names []string) []string {
		return slices.DeleteFunc(names, func(name string) bool { return residents > 0 && strings.Contains(name, "resident") })
	}
	w.must(until(func() error {
		return errors.Join(
			none("records", strays(w.column(`SELECT key FROM heads`))),
			none("tasks", strays(w.activeTasks())),
			none("processes", strays(append(w.processesIn(w.path("agents")), w.processesIn(w.path("state"))...))),
		)
	}))
}

func (w *world) activeTasks() (ids []string) {
	if w.client == nil {
		return nil
	}
	tasks, err := w.client.Tasks(w.Context(), realis.Query{Role: realis.AllRoles, Statuses: realis.ActiveStatuses()})
	w.must(err)
	for _, task := range tasks {
		ids = append(ids, task.ID)
	}
	return ids
}

// processesIn describes each process whose working directory lies in dir.
func (w *world) processesIn(dir string) (found []string) {
	links, err := filepath.Glob("/proc/[0-9]*/cwd")
	w.must(err)
	for _, link := range links {
		if cwd, _ := os.Readlink(link); strings.HasPrefix(cwd+"/", dir+"/") {
			found = append(found, link+" in "+cwd)
		}
	}
	return found
}

// children counts serve's, zombies included.
func (w *world) children() (n int) {
	lists, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", w.serve.Process.Pid))
	w.must(err)
	for _, list := range lists {
		pids, _ := os.ReadFile(list) // its thread may have ended
		n += len(strings.Fields(string(pids)))
	}
	return n
}

func (w *world) column(query string) (values []string) {
	rows, err := w.db.Query(query)
	w.must(err)
	for rows.Next() {
		values = append(values, "")
		w.must(rows.Scan(&values[len(values)-1]))
	}
	w.must(errors.Join(rows.Err(), rows.Close()))
	return values
}

// rows counts the store's heads, and the rows of each section that has any. It leaves out fences (101), which
// are meant to stay for an hour, and the feed's horizon (107), which is one row for good.
func (w *world) rows() map[string]int {
	counts := map[string]int{}
	for _, sort := range w.column(`SELECT 'heads' FROM heads UNION ALL SELECT 'section ' || section FROM rows WHERE section NOT IN (101, 107)`) {
		counts[sort]++
	}
	return counts
}

// wantEmptyState allows for serve's own claims and board, and for the last wave's removed
// Experiments, which the store drops when it next removes one.
func (w *world) wantEmptyState() {
	allowed := map[string]int{"claims": 2, "boards": 1, "experiments": 2, "experiment_specs": 2, "trials": 8}
	for table, n := range w.rows() {
		if n > allowed[table] {
			w.Errorf("with everything deleted, %s still has %d rows", table, n)
		}
	}
}

// scrape returns serve's metrics by name and labels.
func (w *world) scrape() map[string]float64 {
	reply, err := (&http.Client{Timeout: patience}).Get(w.metrics)
	w.must(err)
	values, lines := map[string]float64{}, bufio.NewScanner(reply.Body)
	for lines.Scan() {
		if name, value, _ := strings.Cut(lines.Text(), " "); name != "#" {
			values[name], _ = strconv.ParseFloat(value, 64)
		}
	}
	w.must(errors.Join(lines.Err(), reply.Body.Close()))
	return values
}

// measure takes the lowest of many readings, since the resident is never still. Scraping
// makes garbage, so it goes on through two collections, after which the heap is what is live.
func (w *world) measure() sample {
	s := sample{}
	lower := func(name string, value float64) {
		if old, seen := s[name]; !seen || value < old {
			s[name] = value
		}
	}
	const collections = "go_gc_duration_seconds_count"
	end, first := time.Now().Add(patience), w.scrape()
	for m := first; m[collections] < first[collections]+2; {
		if time.Now().After(end) {
			w.Fatal("serve collects no garbage")
		}
		m = w.scrape()
		lower(goroutines, m["go_goroutines"])
		lower(descriptors, m["process_open_fds"])
		lower(heap, math.Round(m["go_memstats_heap_alloc_bytes"]/1024))
		lower(residentSet, m["process_resident_memory_bytes"]/1024)
		lower(children, float64(w.children()))
	}
	for name, value := range s {
		if value == 0 && name != children {
			w.Fatalf("serve does not report its %s", name)
		}
	}
	for name, file := range map[string]string{database: "state/state.db", wal: "state/state.db-wal"} {
		info, err := os.Stat(w.path(file))
		w.must(err)
		s[name] = float64(info.Size() / 1024)
	}
	for _, n := range w.rows() {
		s[rows] += float64(n)
	}
	locks, err := os.ReadDir(w.path("state/state.db-locks"))
	w.must(err)
	s[lockFiles] = float64(len(locks))
	if w.kind == embedded {
		sandboxes, err := os.ReadDir(w.path("state/sandboxes/tasks"))
		w.must(err)
		s[keptTasks] = float64(len(sandboxes))
	}
	return s
}

// totals says how much there was of the churn, and of the faults.
func (w *world) totals() []string {
	m, log := w.scrape(), w.log()
	lines := []string{fmt.Sprintf("%d Frameworks queued, %d preempted; %.0f launches, %.0f kills, %.0f fences; %.0f task attempts succeeded, %.0f failed; %.0f s of CPU",
		strings.Count(log, "Accepted"), strings.Count(log, "Preempted"),
		m[`substorm_writes_total{kind="launch"}`], m[`substorm_writes_total{kind="kill"}`], m[`substorm_writes_total{kind="fence"}`],
		m[`substorm_task_attempts_total{outcome="succeeded"}`], m[`substorm_task_attempts_total{outcome="failed"}`], m["process_cpu_seconds_total"])}
	if w.scheduler != nil {
		lines = append(lines, fmt.Sprintf("faults: %v; %d requests to the observer met one", w.struck, w.observer.failed.Load()))
	}
	return lines
}
