package storetest

import (
	"fmt"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/store"
)

// listed returns the names that some conditions find, with no check besides, in pages of two.
func (t *T) listed(conditions ...store.AnyOf) []string {
	t.Helper()
	return slices.Concat(t.pages(store.ListQuery{Conditions: conditions, Limit: 2})...)
}

var listingCases = []testCase{
	{"a list finds what meets all its conditions, by any of their terms", func(t *T) {
		var want []string
		for i := range 30 {
			f := Framework(fmt.Sprint(10 + i))
			f.Metadata.User, f.Metadata.Labels = fmt.Sprint("user", i%3), map[string]string{"fifth": fmt.Sprint(i % 5)}
			if i%7 == 0 {
				f.Metadata.SharedWith = []string{"staff"}
			}
			if t.OK(t.Put(f)); (i%3 == 0 || i%7 == 0) && i%5 < 2 {
				want = append(want, f.Metadata.Name)
			}
		}
		readable := store.AnyOf{store.UserTerm("user0"), store.GroupTerm("staff")}
		Equal(t, len(want), 4)
		for _, found := range [][]string{t.listed(readable, store.HasLabel("fifth", []string{"0", "1"})), t.listed(store.HasLabel("fifth", []string{"1", "0"}), readable)} {
			// A condition is only a help, so it may let others through.
			Equal(t, slices.DeleteFunc(found, func(name string) bool { return !slices.Contains(want, name) }), want)
		}
		Equal(t, t.listed(store.AnyOf{store.GroupTerm("staff")}), []string{"10", "17", "24", "31", "38"})
		Equal(t, len(t.listed(store.HasLabel("fifth", nil))), 30)
		Equal(t, t.listed(readable, store.HasLabel("other", nil)), nil)
	}},
	{"a name is listed as its latest run now is", func(t *T) {
		labelled := func(value string) []string { return t.listed(store.HasLabel("size", []string{value})) }
		unfinished, a := store.AnyOf{store.UnfinishedTerm}, []string{"a"}
		f := Framework("a")
		f.Metadata.Labels = map[string]string{"size": "s"}
		t.OK(t.Put(f))
		f.Metadata.Labels = map[string]string{"size": "m"}
		d := t.Drive(f)
		Equal(t, [][]string{labelled("s"), labelled("m"), t.listed(unfinished)}, [][]string{nil, a, a})
		d.Complete(Epoch).Save()
		Equal(t, [][]string{labelled("m"), t.listed(unfinished)}, [][]string{a, nil})

		f.Metadata.UID, f.Metadata.Labels = "uid-again", map[string]string{"size": "l"}
		for i := range 100 {
			f.Metadata.Labels[fmt.Sprint("label", i)] = ""
		}
		t.OK(t.Put(f))
		Equal(t, [][]string{labelled("l"), t.listed(unfinished)}, [][]string{a, a})
		t.OK(d.Session.Close())

		// When its time to live ends, the run before it takes its place.
		f.Spec.RunPolicy.TTLSecondsAfterFinished = new(0)
		t.Drive(f).Complete(Epoch).Save()
		_, err := t.Store.Expire(t.Context(), Epoch)
		t.OK(err)
		Equal(t, [][]string{labelled("l"), labelled("m")}, [][]string{nil, a})
		t.OK(t.Store.Remove(t.Context(), "uid-a", Epoch))
		Equal(t, t.listed(store.AnyOf{store.NameTerm("a")}), nil)
	}},
}
