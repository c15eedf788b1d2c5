package realis_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/internal/testkit/exchanges"
	"github.com/substorm-dev/substorm/realis"
)

func TestRecordedOffers(t *testing.T) {
	steps := exchanges.Load("http-endpoints").Steps
	body := steps[slices.IndexFunc(steps, func(s exchanges.Step) bool { return s.Path == "/offers" })].ReplyBody
	c := replying(t, &body)
	offers := must(c.Offers(t.Context()))
	want := realis.Offer{
		ID: "offer-370@agent-0", AgentID: "id-agent-0", Host: "agent-0", Ports: 100,
		Resources:  realis.Resources{CPU: 14.5, RAMMB: 32384, DiskMB: 130944},
		Attributes: map[string][]string{"host": {"agent-0"}, "rack": {"rack-0"}, "zone": {"west"}},
	}
	if diff := cmp.Diff(want, offers[0]); diff != "" {
		t.Error(diff)
	}

	offers[3].Attributes["dedicated"] = []string{"www/db"}
	free := map[string]realis.Resources{"": {CPU: 45, RAMMB: 97536, DiskMB: 392960}, "www/db": offers[3].Resources}
	if diff := cmp.Diff(free, realis.FreeCapacity(offers)); diff != "" {
		t.Error(diff)
	}

	// The shared agents have 14.5, 15.25 and 15.25 CPUs, in racks 0, 1 and 0.
	for name, tc := range map[string]struct {
		change func(*realis.TaskConfig)
		want   int
	}{
		"CPU, with the executor's": {func(*realis.TaskConfig) {}, 2 + 3 + 3},
		"ports":                    {func(c *realis.TaskConfig) { c.Ports = realis.UnnamedPorts(51) }, 3},
		"GPUs":                     {func(c *realis.TaskConfig) { c.Resources.GPU = 1 }, 0},
		"the revocable tier":       {func(c *realis.TaskConfig) { c.Tier = "revocable" }, 0},
		"a limit":                  {func(c *realis.TaskConfig) { c.Constraints = []realis.Constraint{{Name: "rack", Limit: 4}} }, 4 + 3},
		"a dedicated agent":        {func(c *realis.TaskConfig) { c.Constraints = []realis.Constraint{realis.Dedicated("www/db")} }, 2},
		"a value to avoid": {func(c *realis.TaskConfig) {
			c.Constraints = []realis.Constraint{{Name: "zone", Values: []string{"west"}, Negated: true}}
		}, 3},
	} {
		task := realis.TaskConfig{Resources: realis.Resources{CPU: 4.75, RAMMB: 1, DiskMB: 1}}
		tc.change(&task)
		if got := must(realis.TasksThatFit(task, offers)); got != tc.want {
			t.Errorf("by %s, %d tasks fit, want %d", name, got, tc.want)
		}
	}
	wantKind(t, second(realis.TasksThatFit(realis.TaskConfig{}, offers)), realis.ErrInvalid)

	for _, body = range [][]byte{body[:len(body)/2], []byte("[{}]"), append([]byte("["), bytes.Repeat([]byte("{},"), 1<<16)...)} {
		wantKind(t, second(c.Offers(t.Context())), realis.ErrUnavailable, realis.ErrBadReply)
	}
}
