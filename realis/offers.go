package realis

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/thermos"

	"github.com/substorm-dev/substorm/internal/attribute"
)

// Offer is what is free on one agent, as Mesos has offered it to the scheduler.
type Offer struct {
	ID      string `json:"id"`
	AgentID string `json:"agentId"`
	Host    string `json:"host"`

	Resources Resources `json:"resources"`
	Revocable Resources `json:"revocable,omitzero"` // for the revocable tier only
	Ports     int       `json:"ports"`              // how many are free

	Attributes map[string][]string `json:"attributes,omitempty"`
}

// mesosValue is a resource or an attribute in Mesos's JSON.
type mesosValue struct {
	Name   string
	Scalar *struct{ Value float64 }
	Text   *struct{ Value string }
	Ranges struct {
		Range []struct{ Begin, End uint64 }
	}
	Revocable *struct{}
}

type mesosOffer struct {
	ID         struct{ Value string }
	AgentID    struct{ Value string } `json:"agent_id"`
	Hostname   string
	Resources  []mesosValue
	Attributes []mesosValue
}

// Offers returns the offers that the scheduler holds, in order of host. An agent
// that is full has none, and one whose offer is being renewed is missing for a moment.
func (c *Client) Offers(ctx context.Context) ([]Offer, error) {
	var offers []Offer
	_, err := c.send(ctx, request{method: "/offers", path: "/offers", rule: ruleRead, accept: func(body []byte) error {
		// Each object costs us far more than the two bytes that an empty one takes.
		if objects := bytes.Count(body, []byte(",")) + 1; objects > 1024+len(body)/minElementBytes {
			return errors.New("it has more entries than its length allows")
		}
		var list []mesosOffer
		if err := json.Unmarshal(body, &list); err != nil {
			return err
		}
		if slices.ContainsFunc(list, func(o mesosOffer) bool { return o.Hostname == "" }) {
			return errors.New("an offer has no host")
		}
		offers = convert(list, mesosOffer.offer)
		return nil
	}})
	slices.SortFunc(offers, func(a, b Offer) int { return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.ID, b.ID)) })
	return offers, err
}

func (m mesosOffer) offer() Offer {
	o := Offer{ID: m.ID.Value, AgentID: m.AgentID.Value, Host: m.Hostname, Attributes: map[string][]string{}}
	for _, r := range m.Resources {
		into, amount := &o.Resources, orZero(r.Scalar).Value
		if r.Revocable != nil {
			into = &o.Revocable
		}
		switch r.Name {
		case "cpus":
			into.CPU += amount
		case "mem":
			into.RAMMB += int64(amount)
		case "disk":
			into.DiskMB += int64(amount)
		case "gpus":
			into.GPU += int64(amount)
		case "ports":
			for _, span := range r.Ranges.Range {
				o.Ports += max(int(min(span.End, math.MaxUint16))-int(min(span.Begin, math.MaxUint16+1))+1, 0)
			}
		}
	}
	for _, a := range m.Attributes {
		var values []string // Aurora ignores sets and ranges
		if a.Text != nil {
			values = []string{a.Text.Value}
		} else if a.Scalar != nil {
			text, _ := attribute.Scalar(strconv.FormatFloat(a.Scalar.Value, 'f', -1, 64))
			values = []string{text}
		}
		o.Attributes[a.Name] = append(o.Attributes[a.Name], values...)
	}
	return o
}

func (r Resources) plus(other Resources) Resources {
	return Resources{r.CPU + other.CPU, r.RAMMB + other.RAMMB, r.DiskMB + other.DiskMB, r.GPU + other.GPU, r.IPAddresses + other.IPAddresses}
}

// FreeCapacity adds up offers by their dedicated attribute. The empty key is for shared agents.
func FreeCapacity(offers []Offer) map[string]Resources {
	free := map[string]Resources{}
	for _, o := range offers {
		group := strings.Join(o.Attributes["dedicated"], ",")
		free[group] = free[group].plus(o.Resources)
	}
	return free
}

// TasksThatFit estimates how many instances of a new job the offers could hold,
// by resources, ports and constraints. It adds the 0.25 CPU and 128 MB that
// Thermos takes by default. It knows nothing of quota, maintenance or preemption.
func TasksThatFit(task TaskConfig, offers []Offer) (int, error) {
	if err := task.Resources.checkForTask(); err != nil {
		return 0, invalidf("%w", err)
	}
	need := task.Resources
	if e := task.Executor; e.Name == thermos.ExecutorName || (e.Name == "" && (e.Data != "" || task.Container.Docker == nil)) {
		need = need.plus(Resources{CPU: 0.25, RAMMB: 128})
	}
	type slot struct{ attribute, value string }
	placed := map[slot]int{}
	total := 0
	for _, o := range offers {
		if !o.admits(task.Constraints) {
			continue
		}
		n := o.room(need, len(sortedSet(task.Ports)), task.Tier == "revocable")
		var slots []slot
		for _, c := range task.Constraints {
			for _, value := range o.Attributes[c.Name] {
				if s := (slot{c.Name, value}); c.Limit > 0 {
					n, slots = min(n, c.Limit-placed[s]), append(slots, s)
				}
			}
		}
		n = max(n, 0)
		for _, s := range setOf(slots) {
			placed[s] += n
		}
		total += n
	}
	return total, nil
}

func (o Offer) admits(constraints []Constraint) bool {
	_, dedicated := o.Attributes["dedicated"]
	if dedicated && !slices.ContainsFunc(constraints, func(c Constraint) bool { return c.Name == "dedicated" }) {
		return false
	}
	return !slices.ContainsFunc(constraints, func(c Constraint) bool {
		values, has := o.Attributes[c.Name]
		if c.Limit > 0 {
			return !has
		}
		return slices.ContainsFunc(values, func(v string) bool { return slices.Contains(c.Values, v) }) == c.Negated
	})
}

func (o Offer) room(need Resources, ports int, revocable bool) int {
	cpu := o.Resources.CPU
	if revocable {
		cpu = o.Revocable.CPU // by default, CPU is the only resource that Aurora takes as revocable
	}
	// Mesos counts in thousandths, so 0.3 holds three tasks of 0.1.
	n := min(int64(math.Round(cpu*1000)/max(math.Round(need.CPU*1000), 1)), o.Resources.RAMMB/need.RAMMB, o.Resources.DiskMB/need.DiskMB)
	if need.GPU > 0 {
		n = min(n, o.Resources.GPU/need.GPU)
	}
	if ports > 0 {
		n = min(n, int64(o.Ports/ports))
	}
	return int(n)
}
