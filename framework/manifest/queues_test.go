package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/framework/internal/queueing"
	"github.com/substorm-dev/substorm/framework/queue"
)

var nestedQueuesSample = queue.Config{
	PlacementRules: []queue.PlacementRule{{Name: "provided"}, {Name: "user", Create: true,
		Parent: &queue.PlacementRule{Name: "fixed", Value: "root.home"}, Filter: queue.Filter{Deny: true, Groups: []string{"robots"}}}},
	Root: queue.Queue{Name: "root", AdminACL: " ops", Limits: []queue.Limit{{Users: []string{"*"}, MaxApplications: 50}},
		Queues: []queue.Queue{{
			Name: "research", SubmitACL: "ann,bob scientists", MaxApplications: 20,
			Guaranteed: queue.Resources{MilliCPU: 16000, Memory: 64 << 30, GPU: 2},
			Max:        queue.Quota{queue.MilliCPU: 32000, queue.Memory: 128 << 30, queue.Disk: 1e12, queue.GPU: 8},
			Properties: map[string]string{"application.sort.policy": "fair", "aurora.roles": "$user, research"},
			Limits:     []queue.Limit{{Groups: []string{"interns"}, MaxResources: queue.Quota{queue.MilliCPU: 2500}}},
		}, {
			Name: "home", Parent: true, SubmitACL: "*",
			ChildTemplate: &queue.Template{MaxApplications: 2, Max: queue.Quota{queue.MilliCPU: 4000, queue.GPU: 0}},
		}}},
}

func queuesSample(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// inConfigMap moves text down by four lines.
func inConfigMap(text string) string {
	return "apiVersion: v1\nkind: ConfigMap\ndata:\n  queues.yaml: |\n    " + strings.ReplaceAll(text, "\n", "\n    ") + "\n"
}

// underRoot puts each queue on a line of its own, from line 6.
func underRoot(queues ...string) string {
	return "partitions:\n- queues:\n  - name: root\n    submitacl: '*'\n    queues:\n    - " + strings.Join(queues, "\n    - ") + "\n"
}

// sideBySide puts each queue on a line of its own, from line 3.
func sideBySide(queues ...string) string {
	return "partitions:\n- queues:\n  - " + strings.Join(queues, "\n  - ") + "\n"
}

func mustReadQueues(t *testing.T, text string) (queue.Config, []Warning) {
	t.Helper()
	config, warnings, err := ReadQueues(strings.NewReader(text), "q.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return config, warnings
}

func TestQueuesReadTheSameHoweverTheyAreWrapped(t *testing.T) {
	text := queuesSample(t, "queues.yaml")
	quoted, err := json.Marshal(text)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"with no kind":           strings.Replace(inConfigMap(text), "kind: ConfigMap\n", "", 1),
		"bare":                   text,
		"saved on Windows":       "\ufeff" + strings.ReplaceAll(inConfigMap(text), "\n", "\r\n"),
		"among other objects":    "kind: Namespace\n---\nkind: ConfigMap\ndata: {a: b}\n---\n" + inConfigMap("---\n"+text),
		"in a ConfigMap as JSON": `{"kind": "List", "items": [{"kind": "ConfigMap", "data": {"queues.yaml": ` + string(quoted) + `}}]}`,
	} {
		config, warnings := mustReadQueues(t, text)
		if diff := cmp.Diff(nestedQueuesSample, config); diff != "" || len(warnings) > 0 {
			t.Errorf("%s: warnings %v, and (-want +got):\n%s", name, warnings, diff)
		}
	}
}

func TestTheFlatFormIsOpenAndCountsInMiB(t *testing.T) {
	config, warnings, err := ReadQueuesFile("testdata/queues-flat.yaml")
	want := queue.Queue{Name: "root", SubmitACL: "*", Max: queue.Quota{queue.Memory: 4 << 30, queue.MilliCPU: 8000}, Queues: []queue.Queue{
		{Name: "ads", Guaranteed: queue.Resources{Memory: 1 << 30, MilliCPU: 4000}, Queues: []queue.Queue{
			{Name: "nightly", Max: queue.Quota{queue.Memory: 2 << 30, queue.Disk: 100 << 20}}}},
		{Name: "search"},
	}}
	if diff := cmp.Diff(want, config.Root); err != nil || len(warnings) > 0 || diff != "" {
		t.Errorf("got %v, %v, and (-want +got):\n%s", err, warnings, diff)
	}
}

func TestWhereWorkGoesInEachForm(t *testing.T) {
	flatWithACL := sideBySide("{name: root, children: [a, b]}", "{name: a, submitacl: bob}", "{name: b}")
	for _, c := range []struct{ name, text, queue, want string }{
		{"a root is put above the top queues", sideBySide("{name: a, submitacl: '*'}", "{name: b}"), "a", "root.a"},
		{"the nested form is closed", sideBySide("{name: a}", "{name: b}"), "a", "may not submit"},
		{"root with resources beside others is the flat form", sideBySide("{name: root, resources: {max: {vcore: 1}}}", "{name: a}"), "a", "root.a"},
		{"root without them is a queue like any other", sideBySide("{name: root, submitacl: '*'}", "{name: a}"), "root.root", "root.root"},
		{"a child may come before its parent", sideBySide("{name: B}", "{name: a, children: [b]}"), "root.a.b", "root.a.b"},
		{"an ACL in the flat form holds", flatWithACL, "a", "may not submit"},
		{"and closes no other queue", flatWithACL, "b", "root.b"},
		{"the default partition is used", "partitions:\n- {name: x, queues: [{name: a}]}\n- {name: Default, queues: [{name: b, submitacl: ann}]}", "b", "root.b"},
		{"or else the first", "partitions:\n- {name: x, queues: [{name: a, submitacl: ann}]}\n- {name: y, queues: [{name: b}]}", "a", "root.a"},
	} {
		config, _ := mustReadQueues(t, c.text)
		got, err := queueing.Check(config, queueing.Work{User: "ann", Queue: c.queue})
		if got != c.want && (err == nil || strings.HasPrefix(c.want, "root") || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %q, %v; want %q", c.name, got, err, c.want)
		}
	}
}

func TestPreemptionIsOnUnlessTurnedOff(t *testing.T) {
	for setting, want := range map[string]bool{"{}": false, "{enabled: true}": false, "{enabled: false}": true} {
		if config, _ := mustReadQueues(t, underRoot("{name: a}")+"  preemption: "+setting); config.DisablePreemption != want {
			t.Errorf("preemption: %s disables it: %v", setting, !want)
		}
	}
}

func TestQueueUnits(t *testing.T) {
	for written, want := range map[string]queue.Quota{
		"vcore: 10": {queue.MilliCPU: 10_000}, "vcore: 250m": {queue.MilliCPU: 250}, "cpu: 1k": {queue.MilliCPU: 1e6},
		"memory: 200": {queue.Memory: 200}, "memory: 10G": {queue.Memory: 1e10}, "memory: '3 Ki'": {queue.Memory: 3072},
		"memory: 7Ei": {queue.Memory: 7 << 60}, "ephemeral-storage: 2Ti": {queue.Disk: 2 << 40},
		"gpu: 0, vcore: 1": {queue.GPU: 0, queue.MilliCPU: 1000}, "gpu: 0, hugepages-2Mi: 1": {queue.GPU: 0}, "gpu: 0, vcore: 0": nil,
	} {
		config, _ := mustReadQueues(t, underRoot("{name: a, resources: {max: {"+written+"}}}"))
		if got := config.Root.Queues[0].Max; !cmp.Equal(got, want) {
			t.Errorf("%s reads as %v, want %v", written, got, want)
		}
	}
}

func TestQueueErrorsNameTheQueueAndTheLine(t *testing.T) {
	withMax := func(amounts string) string {
		return underRoot("{name: a}", "{name: b, resources: {max: {"+amounts+"}}}")
	}
	plain := underRoot("{name: a}")
	for _, c := range []struct {
		text string
		line int
		want string
	}{
		{withMax("vcore: 0.5"), 7, `resources.max.vcore: queue root.b: "0.5" is not a whole number; use a smaller unit`},
		{withMax("vcore: -1"), 7, `queue root.b: "-1" is not a whole number from zero up`},
		{withMax("memory: 1GB"), 7, `queue root.b: "1GB" is not`},
		{withMax("memory: "), 7, `queue root.b: "" is not`},
		{withMax("memory: 500m"), 7, "queue root.b: only vcore takes the suffix m"},
		{withMax("memory: 8Ei"), 7, `queue root.b: "8Ei" is too large`},
		{withMax("vcore: 10P"), 7, `queue root.b: "10P" is too large`},
		{withMax("gpu: 1, nvidia.com/gpu: 2"), 7, "queue root.b: is the same resource as gpu"},
		{underRoot("{name: a, queues: [{name: b,\n        submitACL: x}]}"), 7, `queue root.a.b: unknown field; did you mean "submitacl"?`},
		{underRoot("{name: a, max: {vcore: 1}}"), 6, `queue root.a: unknown field; it belongs under "resources"`},
		{underRoot("{name: a, maxapplications: many}"), 6, "queue root.a: must be a whole number"},
		{underRoot("{name: a, children: [b]}", "{name: b}"), 6, "queue root.a: is only for queues that stand side by side"},
		{underRoot("{name: a}", "{name: A}"), 7, `queue root: two children are named "a"`},
		{underRoot("{name: a}", "{name: b.c}"), 7, `queue root: the name "b.c" of a child must have`},
		{underRoot("{name: a}", "{parent: true}"), 7, `queue root: the name "" of a child`},
		{underRoot("a"), 6, "must be a map of fields"},
		{underRoot("name: a\n      resources:\n        max: {vcore: 1}\n        guaranteed:\n          memory: 1Gi\n          cpu: 2"), 11,
			"guaranteed.cpu: queue root.a: the guarantee of 2 vcore is more than the max of 1 vcore"},
		{underRoot("name: a\n      childtemplate:\n        maxapplications: -1"), 8, "childtemplate.maxapplications: queue root.a: maxapplications of -1 is negative"},
		{underRoot("name: a\n      adminacl: ann, bob"), 7, "queue root.a: adminacl \"ann, bob\" must be users, one space, then groups"},
		{underRoot("name: a\n      limits:\n      - {users: [x], maxapplications: 1}\n      - {users: [x], maxapplications: 1}"), 9, `queue root.a: the user "x" has two limits`},
		{plain + "  limits:\n  - {users: [x], maxapplications: 1}\n  - {users: [y]}", 9, "queue root: a limit must set"},
		{sideBySide("{name: root, limits: [{users: [x], maxapplications: 1}]}") + "  limits: [{users: [y], maxapplications: 1}]", 4, "queue root: the partition's limits are root's"},
		{plain + "  placementrules:\n  - name: user\n  - name: fixed\n    value: root.b", 10, "placementrules[1].value: queue root.b does not exist"},
		{plain + "  placementrules:\n  - name: user\n    parent:\n      name: group", 10, `parent.name: "group" is not provided`},
		{plain + "  placementrules:\n  - name: user\n    filter: {type: maybe}", 9, "must be allow or deny"},
		{plain + "  nodesortpolicy: {type: tight}", 7, "must be fair or binpacking"},
		{plain + "- {name: default, queues: [{name: b}]}", 7, `two partitions are named "default"`},
		{plain + "- {name: other, queues: [{name: b, x: y}]}", 7, "queue root.b: unknown field"},
		{plain + "---\n" + plain, 8, "a second configuration of queues"},
		{plain + "\tx: y", 7, "tab"},
		{sideBySide("{name: root, children: [a]}", "{name: a, children: [c]}"), 4, `queue root.a: no queue named "c"`},
		{sideBySide("{name: root, children: [a]}", "{name: b, children: [a]}", "{name: a}"), 4, `queue b: "a" is already a child of "root"`},
		{sideBySide("{name: a, children: [b]}", "{name: b, children: [a]}"), 4, `queue a.b: "a" would be its own ancestor`},
		{sideBySide("{name: root}", "{name: b, children: [root]}"), 4, "root cannot be a child"},
		{sideBySide("{name: root, children: [a]}", "{name: a}", "{name: a}"), 5, "has the same name"},
		{sideBySide("{name: root, children: [a], resources: {max: {memory: 100}}}", "{name: a, resources: {max: {memory: 200}}}"), 4,
			"queue root.a: its max of 200Mi memory is more than the 100Mi memory of queue root"},
		{"partitions:\n- name: default", 2, "must list at least one queue"},
		{"partitions: []", 1, "must list a partition"},
		{"queues: []", 1, `"queues" belongs under partitions[]`},
	} {
		for text, line := range map[string]int{c.text: c.line, inConfigMap(c.text): c.line + 4} {
			_, _, err := ReadQueues(strings.NewReader(text), "q.yaml")
			if e, ok := errors.AsType[*Error](err); !ok || e.Line != line || !strings.Contains(e.Error(), c.want) {
				t.Errorf("got %v\nwant line %d: %s, for\n%s", err, line, c.want, text)
			}
		}
	}
}

func TestQueueFilesThatAreWrongAsAWhole(t *testing.T) {
	for text, want := range map[string]string{
		"":                                  "q.yaml: the file holds neither partitions nor a ConfigMap",
		"kind: ConfigMap\ndata: {other: x}": "q.yaml: the file holds neither",
		"kind: ConfigMap\ndata:\n  queues.yaml:\n    partitions: []":               `q.yaml:4: data.queues.yaml: must be text; write "|" after this key`,
		"kind: ConfigMap\ndata:\n  queues.yaml: \"\\n\\n\\npartitions: [{x: y}]\"": "q.yaml:3: partitions[0].x: unknown field",
		"kind: ConfigMap\ndata:\n  queues.yaml: \"\\n\\n\\n\\npartitions: [\"":     "q.yaml:3: ",
	} {
		if _, _, err := ReadQueues(strings.NewReader(text), "q.yaml"); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if _, _, err := ReadQueuesFile(filepath.Join(t.TempDir(), "absent")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gives %v", err)
	}
}

func TestQueueWarnings(t *testing.T) {
	plain := underRoot("{name: a}")
	for text, want := range map[string]string{
		underRoot("{name: a, resources: {max: {memory: 200}}}"):                          "6 queue root.a: 200 means 200 bytes; did you mean 200Mi?",
		underRoot("{name: a, resources: {max: {gpu: 0}}}"):                               "6 queue root.a: a max that is all zeros counts as unset",
		underRoot("name: a\n      properties:\n        X.y: z"):                          `8 queue root.a: the property "X.y" is ignored: it is not one of`,
		underRoot("{name: a, limits: [{users: [x], maxresources: {intel.com/gpu: 1}}]}"): "6 queue root.a: the limit is ignored",
		sideBySide("{name: a, submitacl: x}", "{name: b}"):                               "4 queue root.b: nobody may submit here",
		sideBySide("{name: root, submitacl: x}", "{name: b, submitacl: x}"):              "3 queue root.root: it stands beside other queues",
		plain + "  nodesortpolicy: {type: fair}":                                         "7 is ignored, because Aurora places",
		plain + "  preemption: {quotapreemptionenabled: true}":                           "7 is ignored: to lower a max",
		plain + "  usergroupresolver: {type: os}":                                        "7 is ignored, because a user's groups",
		plain + "- {name: gpu, queues: [{name: b}]}":                                     `7 the partition "gpu" is ignored`,
	} {
		_, warnings := mustReadQueues(t, text)
		if last := len(warnings) - 1; last < 0 || !strings.HasPrefix(fmt.Sprint(warnings[last].Line, " ", warnings[last].Message), want) {
			t.Errorf("got %v, want %s", warnings, want)
		}
	}
}

func TestYuniKornsOwnFilesLoad(t *testing.T) {
	dir := os.Getenv("SUBSTORM_TEST_MANIFESTS")
	if dir == "" {
		t.Skip("set SUBSTORM_TEST_MANIFESTS to a directory whose yunikorn folder has YuniKorn's examples")
	}
	// For each file: work that just fits, and the queue that it goes to.
	fits := map[string]struct {
		work  queueing.Work
		queue string
	}{
		"queues.yaml":                    {queueing.Work{Groups: []string{"sandbox"}, Queue: "sandbox", Want: queue.Resources{Memory: 100e9}}, "root.sandbox.ann"},
		"preemption-configmap.yaml":      {queueing.Work{Queue: "root.sandbox.tenants.tenant-low", Want: queue.Resources{Memory: 1000 << 20}}, "root.sandbox.tenants.tenant-low"},
		"resource-limits-configmap.yaml": {queueing.Work{Groups: []string{"group-a"}, Queue: "root.tenants.group-a", Want: queue.Resources{Memory: 2e9}}, "root.tenants.group-a"},
	}
	files, err := filepath.Glob(filepath.Join(dir, "yunikorn", "*"))
	if err != nil || len(files) != len(fits) {
		t.Fatalf("found %d files, %v; want one for each expected outcome", len(files), err)
	}
	for _, file := range files {
		config, warnings, err := ReadQueuesFile(file)
		if err != nil {
			t.Fatal(err)
		}
		t.Log(warnings)
		want := fits[filepath.Base(file)]
		want.work.User, want.work.AuroraRole = "ann", "ann"
		if got, err := queueing.Check(config, want.work); got != want.queue {
			t.Errorf("%s: work goes to %q, %v; want %s", file, got, err, want.queue)
		}
		want.work.Want.Memory++
		if _, err := queueing.Check(config, want.work); err == nil || !strings.Contains(err.Error(), "can never fit") {
			t.Errorf("%s: one byte more gives %v", file, err)
		}
	}
}

func TestTheQueueManualHasValidExamples(t *testing.T) {
	page, err := os.ReadFile("../../docs/queues.md")
	if err != nil {
		t.Fatal(err)
	}
	examples := strings.Split(string(page), "```yaml\npartitions:")[1:]
	if len(examples) < 2 {
		t.Fatalf("found %d examples, want one of each form", len(examples))
	}
	for _, example := range examples {
		example, _, _ = strings.Cut(example, "```")
		if _, warnings := mustReadQueues(t, "partitions:"+example); len(warnings) > 0 {
			t.Error(warnings)
		}
	}
}

// FuzzReadQueues checks that any input gives either one line that points into the
// file, or a valid Config that survives being stored and can answer a submission.
func FuzzReadQueues(f *testing.F) {
	for _, name := range []string{"queues.yaml", "queues-flat.yaml"} {
		f.Add(queuesSample(f, name))
		f.Add(inConfigMap(queuesSample(f, name)))
	}
	f.Add(sideBySide("&a {name: a, children: [b], queues: [~]}", "{<<: *a, name: b}"))
	f.Add(underRoot("{name: a, parent: true}") + "  placementrules: [{name: tag, value: t, create: true, parent: {name: fixed, value: a}, filter: {users: ['a.*']}}]")
	f.Fuzz(func(t *testing.T, text string) {
		config, _, err := ReadQueues(strings.NewReader(text), "f")
		if err != nil {
			lines := 1 + strings.Count(text, "\n") + strings.Count(text, "\r")
			if e, ok := errors.AsType[*Error](err); !ok || e.Line < 0 || e.Line > lines || strings.ContainsAny(e.Error(), "\n\x1b") {
				t.Fatalf("%q is not one line that points into the file", err)
			}
			return
		}
		var again queue.Config
		stored, err := json.Marshal(config)
		if err := errors.Join(err, json.Unmarshal(stored, &again), again.Validate()); err != nil || !cmp.Equal(config, again) {
			t.Fatalf("%v; storing changes the Config:\n%s", err, cmp.Diff(config, again))
		}
		path, err := queueing.Check(config, queueing.Work{User: "ann", Queue: "a", Tags: map[string]string{"t": "x"}})
		if _, rejected := errors.AsType[*queue.Rejection](err); rejected == strings.HasPrefix(path, "root.") {
			t.Fatalf("Check gives %q, %v", path, err)
		}
	})
}

func TestASettingThatWouldBeLostIsRefused(t *testing.T) {
	for queue, want := range map[string]string{
		"resources: {max: {vcores: 2}}":          `unknown resource; did you mean "vcore"?`,
		"resources: {max: {nvidia.com/gpus: 2}}": `did you mean "nvidia.com/gpu"?`,
		"resources: {max: {pods: 2}}":            "or maxapplications",
		"properties: {preemption.delay: 30}":     `"30" is not a duration`,
	} {
		_, _, err := ReadQueues(strings.NewReader(underRoot("{name: a, "+queue+"}")), "q.yaml")
		wantError(t, err, "q.yaml:6:", want)
	}
}
