package storetest

import (
	"fmt"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/queue"
)

// waiting returns a tree of two queues, with so much work in line in each.
func waiting(n int) queue.Status {
	root := queue.Status{Path: "root", Parent: true, Queues: []queue.Status{{Path: "root.a"}, {Path: "root.b"}}}
	for i := range root.Queues {
		q := &root.Queues[i]
		for position := 1; position <= n; position++ {
			q.Line = append(q.Line, queue.Wait{ID: fmt.Sprint(q.Path, position), Queue: q.Path, Position: position, Since: Epoch})
		}
	}
	return root
}

func (t *T) queues() []store.Queues {
	t.Helper()
	published, err := t.Store.Queues(t.Context())
	t.OK(err)
	return published
}

var fencingCases = []testCase{
	{"a Session that has lost its claims can write nothing that needs one, until it takes that one again", func(t *T) {
		f := Framework("a")
		f.Metadata.Cluster = ""
		d, p := t.Drive(f).Resize("worker", 1), t.Parent(Experiment("b"))
		t.OK(p.Session.Close())
		session, ctx := d.Session, t.Context()
		p.Session = session
		claims := []string{"default/a", "default/b", store.ServeClaim("east")}
		claimAll := func() {
			for _, name := range claims {
				t.OK(session.Claim(ctx, name))
			}
		}
		writes := func() []error {
			return []error{
				session.Check(ctx, "default/a"), d.Try(), errorOf(session.Bind(ctx, "default/a", "east")),
				session.AddFence(ctx, "default/a", store.Fence{}), p.Save(store.Step{Launch: launches(Framework("b-1"))}),
				session.PublishQueues(ctx, "east", &queue.Config{}, waiting(1)),
			}
		}
		revision := t.revision()
		allRefused := func() {
			t.Helper()
			for _, err := range writes() {
				t.Is(err, store.ErrClaimLost)
			}
			fences, err := t.Store.DueFences(ctx, "", Epoch)
			t.OK(err)
			Equal(t, len(fences)+len(t.queues()), 0)
			Equal(t, t.revision(), revision)
		}
		claimAll()
		t.OK(t.Store.DB().EndSession(session.ID()))
		Equal(t, t.Get("default/a").Framework().Status.Controller, "")
		allRefused()
		t.OK(session.Claim(ctx, "something else"))
		allRefused()

		successor := t.Session("successor", claims...)
		t.OK(session.Release(ctx, "default/a"))
		t.says(session.Claim(ctx, "default/a"), "successor")
		allRefused()
		t.OK(successor.Close())
		claimAll()
		for _, err := range writes() {
			t.OK(err)
		}
	}},
	{"each cluster's queues are published whole, until they are taken down", func(t *T) {
		ctx, config := t.Context(), &queue.Config{Root: queue.Queue{Name: "root"}, DisablePreemption: true}
		session := t.Session("server", store.ServeClaim("east"), store.ServeClaim("east 2"))
		t.OK(session.PublishQueues(ctx, "east 2", &queue.Config{}, waiting(1)))
		for _, n := range []int{100, 2} {
			root := waiting(n)
			t.OK(session.PublishQueues(ctx, "east", config, root))
			Equal(t, root, waiting(n))
			Equal(t, t.queues(), []store.Queues{{Cluster: "east", Root: root}, {Cluster: "east 2", Root: waiting(1)}})
		}
		waits, err := t.Store.Waits(ctx, "east", []string{"root.b2", "root.a3"})
		t.OK(err)
		Equal(t, []queue.Wait{waits["root.b2"], waits["root.a3"]}, []queue.Wait{waiting(2).Queues[1].Line[1], {}})

		own := &queue.Config{Root: queue.Queue{SubmitACL: "ann"}}
		for _, cluster := range []string{"", "east", "east 1", "east 2", "west"} {
			want := map[string]*queue.Config{"east": config, "east 2": {}}
			want[cluster] = own
			configs, err := t.Store.QueueConfigs(ctx, cluster, own)
			t.OK(err)
			Equal(t, configs, want)
		}

		t.OK(session.PublishQueues(ctx, "east 2", nil, queue.Status{}))
		configs, err := t.Store.QueueConfigs(ctx, "", nil)
		t.OK(err)
		Equal(t, configs, map[string]*queue.Config{"east": config})
		waits, err = t.Store.Waits(ctx, "east 2", []string{"root.a1"})
		t.OK(err)
		Equal(t, len(waits), 0)
		Equal(t, len(t.queues()), 1)
	}},
}
