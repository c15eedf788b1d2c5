package queueing

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// wantPlaced wants a path, or else part of a rejection, from both Check and Add.
func wantPlaced(t *testing.T, c Config, w Work, want string) {
	t.Helper()
	s := begin(t, c)
	before := s.Status()
	checked, checkErr := s.Check(w)
	if diff := cmp.Diff(before, s.Status()); diff != "" {
		t.Errorf("Check changed the tree:\n%s", diff)
	}
	got, err := s.Add(w)
	if checked != got || !cmp.Equal(checkErr, err) {
		t.Errorf("Check gives %q, %v, and Add %q, %v", checked, checkErr, got, err)
	}
	if !strings.HasPrefix(want, "root.") {
		wantRejection(t, err, want)
	} else if got != want {
		t.Errorf("placed in %q, %v; want %s", got, err, want)
	}
}

func TestPlacement(t *testing.T) {
	type rules = []PlacementRule
	provided, home := PlacementRule{Name: "provided"}, &PlacementRule{Name: "fixed", Value: "home"}
	toA := func(f Filter) rules { return rules{{Name: "fixed", Value: "a", Filter: f}, provided} }
	for name, c := range map[string]struct {
		rules       rules
		withDefault bool
		queue, want string
	}{
		"a full path, in any case":             {queue: "ROOT.A", want: "root.a"},
		"a short name goes under root":         {queue: "a", want: "root.a"},
		"a missing queue":                      {queue: "x", want: "queue root.x does not exist"},
		"a path that lacks root":               {queue: "team.dev", want: "queue root.team_dot_dev does not exist (did you mean root.team.dev?)"},
		"a parent":                             {queue: "team", want: "queue root.team is a parent"},
		"root":                                 {queue: "root", want: "queue root is a parent"},
		"an ACL":                               {queue: "closed", want: `user "ann.lee" may not submit to queue root.closed`},
		"no queue":                             {want: "no queue is named"},
		"no queue, with a default":             {withDefault: true, want: "root.default"},
		"a wrong name is not defaulted":        {withDefault: true, queue: "x", want: "queue root.x does not exist"},
		"other rules fall to the default":      {rules{{Name: "user"}}, true, "", "root.default"},
		"the user's name, with dots replaced":  {rules{{Name: "USER", Create: true, Parent: home}}, false, "", "root.home.ann_dot_lee"},
		"a tag, in any case":                   {rules{{Name: "tag", Value: "NameSpace", Create: true, Parent: home}}, false, "", "root.home.ml"},
		"an absent tag is passed over":         {rules{{Name: "tag", Value: "x", Create: true}, provided}, false, "a", "root.a"},
		"a full path ignores the parent":       {rules{{Name: "provided", Parent: home}}, false, "root.a", "root.a"},
		"a parent can be created":              {rules{{Name: "user", Create: true, Parent: &PlacementRule{Name: "provided", Create: true, Parent: home}}}, false, "p", "root.home.p.ann_dot_lee"},
		"but only if its own rule says so":     {rules{{Name: "user", Create: true, Parent: &PlacementRule{Name: "provided", Parent: home}}}, false, "p", "queue root.home.p does not exist"},
		"nothing is created under a leaf":      {rules{{Name: "provided", Create: true}}, false, "root.a.b", "because root.a is not a parent"},
		"nor where the user may not submit":    {rules{{Name: "provided", Create: true}}, false, "new", "may not submit to queue root.new"},
		"nor with a bad name":                  {rules{{Name: "provided", Create: true}}, false, "root.home.a b", `"a b" is not a queue name`},
		"a rule that is denied is passed over": {rules{{Name: "fixed", Value: "closed"}, provided}, false, "a", "root.a"},
		"every rule's reason is given":         {rules{{Name: "user"}, provided}, false, "team", "does not exist; queue root.team is a parent"},
		"a filter allows a user":               {toA(Filter{Users: []string{"bob", "ann.lee"}}), false, "root.team.dev", "root.a"},
		"or a group, by expression":            {toA(Filter{Groups: []string{"^sta.*"}}), false, "root.team.dev", "root.a"},
		"and nobody else":                      {toA(Filter{Users: []string{"ann"}}), false, "root.team.dev", "root.team.dev"},
		"two entries are not expressions":      {toA(Filter{Users: []string{"ann.*", "bob"}}), false, "root.team.dev", "root.team.dev"},
		"a filter denies":                      {toA(Filter{Deny: true, Groups: []string{"staff"}}), false, "root.team.dev", "root.team.dev"},
	} {
		t.Run(name, func(t *testing.T) {
			config := Config{PlacementRules: c.rules, Root: Queue{Queues: []Queue{
				{Name: "A", SubmitACL: "*"}, {Name: "closed"}, {Name: "home", Parent: true, SubmitACL: "*"},
				{Name: "team", SubmitACL: "*", Queues: []Queue{{Name: "dev"}}},
			}}}
			if c.withDefault {
				config.Root.Queues = append(config.Root.Queues, Queue{Name: "default", SubmitACL: "*"})
			}
			wantPlaced(t, config, Work{User: "ann.lee", Groups: []string{"staff"}, Queue: c.queue, Tags: props("namespace", "ml")}, c.want)
		})
	}
}

func TestACLs(t *testing.T) {
	for acl, allowed := range map[string]bool{
		"*": true, " * ": true, "ann": true, "bob,ann": true, " staff": true, "bob ops,staff": true, "bob *": true, "ann ": true,
		"": false, " ": false, "staff": false, " ann": false, "Ann": false, "anna bob": false,
	} {
		want := map[bool]string{true: "root.a", false: "may not submit"}[allowed]
		w := Work{User: "ann", Groups: []string{"staff"}, Queue: "a"}
		wantPlaced(t, Config{Root: Queue{Queues: []Queue{{Name: "a", SubmitACL: acl}}}}, w, want)
		// An admin may submit, and a child cannot narrow its parent.
		wantPlaced(t, Config{Root: Queue{AdminACL: acl, Queues: []Queue{{Name: "a", SubmitACL: "carol"}}}}, w, want)
	}
}

func TestOnlyTheOwnerOrAnAdminMayChangeWork(t *testing.T) {
	c := Config{Root: Queue{SubmitACL: "*", AdminACL: " ops", Queues: []Queue{{Name: "a", AdminACL: "lead"}, {Name: "b"}}}}
	for _, test := range []struct {
		user, group, owner, queue string
		want                      bool
	}{
		{"ann", "", "ann", "root.a", true}, {"bob", "", "ann", "root.a", false},
		{"lead", "", "ann", "root.a", true}, {"lead", "", "ann", "root.b", false},
		{"bob", "ops", "ann", "root.b", true}, {"bob", "ops", "ann", "root.gone", true},
		{"bob", "ops", "ann", "", true}, {"lead", "", "ann", "", false}, {"", "ops", "", "root.a", false},
	} {
		groups := []string{test.group}
		if MayChange(c, test.user, groups, test.owner, test.queue) != test.want || begin(t, c).MayChange(test.user, groups, test.owner, test.queue) != test.want {
			t.Errorf("wrong for %+v", test)
		}
	}
}

func TestAuroraRolesAreGranted(t *testing.T) {
	c := cluster(0, Queue{Name: "plain"}, Queue{Name: "any", Properties: props("aurora.roles", "*")},
		Queue{Name: "team", Properties: props("aurora.roles", "www, ml"), Queues: []Queue{
			{Name: "inherits"}, {Name: "own", Properties: props("aurora.roles", "$user,batch")}}})
	for queue, granted := range map[string]string{"root.plain": "ann", "root.any": "ann ml batch $user", "root.team.inherits": "ml", "root.team.own": "ann batch"} {
		for _, role := range []string{"ann", "ml", "batch", "$user"} {
			want := `does not grant user "ann" the Aurora role "` + role
			if strings.Contains(granted, role) {
				want = queue
			}
			wantPlaced(t, c, Work{User: "ann", Queue: queue, AuroraRole: role}, want)
		}
	}
	wantPlaced(t, c, Work{User: "*", Queue: "plain", AuroraRole: "root"}, "does not grant")
}

func TestWhatCanNeverFitIsRejected(t *testing.T) {
	c := cluster(16, Queue{Name: "team", Max: Quota{Memory: 1 << 30, GPU: 0}, Limits: []Limit{
		{Users: []string{"bob"}, MaxResources: coreQuota(8)}, {Users: []string{"*"}, MaxResources: coreQuota(12)},
		{Groups: []string{"interns"}, MaxResources: Quota{MilliCPU: 1500}},
	}, Queues: []Queue{{Name: "a"}}}, Queue{Name: "b"})
	for want, w := range map[string]Work{
		"root.team.a": {User: "ann", Want: Resources{MilliCPU: 12000, Memory: 1 << 30, Disk: 1 << 60}},
		"it needs 2Gi memory and 1 gpu, and can never fit: the max of queue root.team is 1Gi memory and 0 gpu": {User: "ann", Want: Resources{Memory: 2 << 30, GPU: 1}},
		`the limit on user "bob" in queue root.team is 8 vcore`:                                                {User: "bob", Want: cores(9)},
		`the limit on user "ann" in queue root.team is 12 vcore`:                                               {User: "ann", Want: cores(13)},
		`the limit on group "interns" in queue root.team is 1.5 vcore`:                                         {User: "ann", Groups: []string{"interns"}, Want: cores(2)},
		"the max of queue root is 16 vcore":                                                                    {User: "ann", Queue: "b", Want: cores(17)},
		"no user":                                                                                              {},
		"negative":                                                                                             {User: "ann", Want: cores(-1)},
	} {
		if w.Queue == "" {
			w.Queue = "root.team.a"
		}
		wantPlaced(t, c, w, want)
	}
}

func TestACreatedQueueFollowsItsTemplateAndGoesWithItsWork(t *testing.T) {
	c := cluster(8, Queue{Name: "home", Parent: true, ChildTemplate: &Template{Max: coreQuota(2), MaxApplications: 1}})
	c.PlacementRules = []PlacementRule{{Name: "provided", Create: true}}
	s := begin(t, c)
	empty := s.Status()
	s.add("root.home.x.y", 1, "one", "two")
	s.expect("+one")
	s.reconfigure(c)
	s.Restore(Work{ID: "three", User: "bob", Queue: "root.home.z", Want: cores(1)}, State{Queue: "root.home.z", Held: cores(1)})
	s.after(time.Second, "")
	for _, path := range []string{"root.home.x.y", "root.home.z"} {
		if q := statuses(s.Status())[path]; !q.Created || q.Draining || q.Max[MilliCPU] != 2000 {
			t.Errorf("%s is %+v", path, q)
		}
	}
	for _, id := range []string{"one", "two", "three"} {
		s.Remove(id)
	}
	if diff := cmp.Diff(empty, s.Status()); diff != "" {
		t.Error(diff)
	}
}
