package local

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/internal/attribute"
	"github.com/substorm-dev/substorm/local/internal/cluster"
	"github.com/substorm-dev/substorm/realis/aurora"
)

// pages are the JSON endpoints beside the API. Each runs under the lock.
var pages = map[string]func(*Scheduler) ([]byte, error){
	"/offers":       jsonPage((*Scheduler).offers),
	"/pendingtasks": jsonPage((*Scheduler).pendingTasks),
	"/maintenance":  jsonPage((*Scheduler).maintenance),
	"/tiers":        jsonPage(tiers),
	"/cron":         jsonPage((*Scheduler).cron),
	"/vars.json":    jsonPage((*Scheduler).vars),
}

func jsonPage[T any](content func(*Scheduler) T) func(*Scheduler) ([]byte, error) {
	return func(s *Scheduler) ([]byte, error) { return json.Marshal(content(s)) }
}

func (s *Scheduler) servePage(w http.ResponseWriter, r *http.Request) {
	page := pages[r.URL.Path]
	if page == nil {
		writeText(w, http.StatusNotFound, "The embedded scheduler does not serve "+r.URL.EscapedPath()+
			". It has no web interface, and serves /api, /apibeta/METHOD, /health, /leaderhealth, "+
			strings.Join(slices.Sorted(maps.Keys(pages)), ", ")+" and the observer's /j, /logdata, /filedata and /download.\n")
		return
	}
	body, err := []byte(nil), ErrClosed
	if s.do(func() { body, err = page(s) }); err != nil {
		writeErrorPage(w, http.StatusInternalServerError, err.Error())
		return
	}
	writeBody(w, r, "application/json", body)
}

// These have the shape of Mesos's v1 messages.
type (
	boxed[T any] struct {
		Value T `json:"value"`
	}
	offer struct {
		ID          boxed[string]    `json:"id"`
		FrameworkID boxed[string]    `json:"framework_id"`
		AgentID     boxed[string]    `json:"agent_id"`
		Hostname    string           `json:"hostname"`
		Resources   []offerResource  `json:"resources"`
		Attributes  []offerAttribute `json:"attributes"`
		ExecutorIDs [0]string        `json:"executor_ids"`
	}
	offerResource struct {
		Name         string                  `json:"name"`
		Type         string                  `json:"type"`
		Scalar       *boxed[float64]         `json:"scalar,omitempty"`
		Ranges       map[string][]offerRange `json:"ranges,omitempty"`
		Role         string                  `json:"role"`
		Reservations [0]string               `json:"reservations"`
	}
	offerRange struct {
		Begin int32 `json:"begin"`
		End   int32 `json:"end"`
	}
	offerAttribute struct {
		Name   string          `json:"name"`
		Type   string          `json:"type"`
		Text   *boxed[string]  `json:"text,omitempty"`
		Scalar *boxed[float64] `json:"scalar,omitempty"`
	}
)

func (s *Scheduler) offers() []offer {
	offers := []offer{}
	for _, a := range s.cluster.Agents() {
		if !a.Offered {
			continue
		}
		o := offer{ID: boxed[string]{"offer-" + a.Name}, FrameworkID: boxed[string]{clusterName}, AgentID: boxed[string]{a.Name}, Hostname: a.Host}
		scalar := func(name string, amount float64) {
			if amount > 0 {
				o.Resources = append(o.Resources, offerResource{Name: name, Type: "SCALAR", Scalar: &boxed[float64]{amount}, Role: "*"})
			}
		}
		scalar("cpus", a.Free[cluster.MilliCPUs]/1000)
		scalar("mem", a.Free[cluster.RAMMB])
		scalar("disk", a.Free[cluster.DiskMB])
		scalar("gpus", a.Free[cluster.GPUs])
		o.Resources = append(o.Resources, offerResource{Name: "ports", Type: "RANGES", Role: "*",
			Ranges: map[string][]offerRange{"range": rangesWithout(s.config.portRange(), a.PortsInUse)}})
		for _, name := range slices.Sorted(maps.Keys(a.Attributes)) {
			for value := range strings.SplitSeq(a.Attributes[name], ",") {
				o.Attributes = append(o.Attributes, newOfferAttribute(name, value))
			}
		}
		offers = append(offers, o)
	}
	return offers
}

func newOfferAttribute(name, value string) offerAttribute {
	if _, isNumber := attribute.Scalar(value); isNumber {
		number, _ := strconv.ParseFloat(value, 64)
		return offerAttribute{Name: name, Type: "SCALAR", Scalar: &boxed[float64]{number}}
	}
	return offerAttribute{Name: name, Type: "TEXT", Text: &boxed[string]{value}}
}

func rangesWithout(all portRange, used []int32) (ranges []offerRange) {
	slices.Sort(used)
	next := all.first
	for _, port := range append(used, all.last+1) {
		if port > next {
			ranges = append(ranges, offerRange{next, port - 1})
		}
		next = port + 1
	}
	return ranges
}

type pendingGroup struct {
	PenaltyMs int      `json:"penaltyMs"` // none, since placement does not back off
	Name      string   `json:"name"`
	TaskIDs   []string `json:"taskIds"`
	Reason    string   `json:"reason"`
}

func (s *Scheduler) pendingTasks() []pendingGroup {
	groups := []pendingGroup{}
	for _, g := range s.cluster.Pending() {
		groups = append(groups, pendingGroup{Name: g.Job, TaskIDs: g.TaskIDs, Reason: "[" + strings.Join(g.Reasons, ", ") + "]"})
	}
	return groups
}

type maintenancePage struct {
	Drained   []string            `json:"DRAINED"`
	Scheduled []string            `json:"SCHEDULED"`
	Draining  map[string][]string `json:"DRAINING"`
}

func (s *Scheduler) maintenance() maintenancePage {
	page := maintenancePage{[]string{}, []string{}, map[string][]string{}}
	for _, a := range s.cluster.Agents() {
		switch a.Mode {
		case aurora.MaintenanceMode_DRAINED:
			page.Drained = append(page.Drained, a.Name)
		case aurora.MaintenanceMode_SCHEDULED:
			page.Scheduled = append(page.Scheduled, a.Name)
		case aurora.MaintenanceMode_DRAINING:
			page.Draining[a.Name] = a.TaskIDs
		}
	}
	return page
}

type tiersPage struct {
	Default string                  `json:"default"`
	Tiers   map[string]cluster.Tier `json:"tiers"`
}

func tiers(*Scheduler) tiersPage { return tiersPage{cluster.DefaultTier, cluster.Tiers} }

func (s *Scheduler) cron() map[string]map[string]string {
	return map[string]map[string]string{"scheduled": s.cluster.CronSchedules()}
}

// vars has, of Aurora's many statistics, the number of tasks with each status.
func (s *Scheduler) vars() map[string]int {
	vars := map[string]int{"framework_registered": 1}
	for status, n := range s.cluster.TaskCounts() {
		vars["task_store_"+status.String()] = n
	}
	return vars
}
