package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// harmless has the fields that may be accepted and change nothing, by the end of their paths.
// Before you add one, ask whether a job could end otherwise on Kubernetes because of it.
var harmless = strings.Fields(`
	status

	metadata.selfLink metadata.uid metadata.resourceVersion metadata.generation metadata.creationTimestamp
	metadata.deletionTimestamp metadata.deletionGracePeriodSeconds metadata.ownerReferences metadata.finalizers metadata.managedFields
	metadata.clusterName metadata.initializers metadata.user metadata.groups metadata.cluster metadata.suspendedGeneration metadata.run metadata.owner
	metadata.restarts metadata.retryOf metadata.inherited metadata.roles
	template.metadata.name template.metadata.generateName template.metadata.namespace

	spec.affinity spec.topologySpreadConstraints spec.schedulerName spec.workloadRef spec.schedulingGroup spec.evictionResponders template.spec.priority spec.priorityClassName spec.preemptionPolicy
	spec.serviceAccount spec.serviceAccountName spec.automountServiceAccountToken spec.enableServiceLinks spec.readinessGates spec.imagePullSecrets
	securityContext spec.subdomain spec.setHostnameAsFQDN spec.dnsConfig spec.dnsPolicy spec.hostPID spec.hostIPC spec.hostUsers
	spec.shareProcessNamespace spec.runtimeClassName spec.overhead spec.os

	stdin stdinOnce tty resizePolicy terminationMessagePath terminationMessagePolicy readinessProbe mountPropagation recursiveReadOnly
	ports.protocol ports.hostIP ports.hostPort livenessProbe.successThreshold livenessProbe.terminationGracePeriodSeconds fieldRef.apiVersion
	emptyDir.mode defaultUser items.user bindMountOptions emptyDir.sizeLimit containers.startupProbe

	spec.selector spec.manualSelector spec.podReplacementPolicy spec.sshAuthMountPath elasticPolicy.metrics
	schedulingPolicy.priorityClass schedulingPolicy.minResources tfReplicaType
	PS.imagePullPolicy Worker.imagePullPolicy Master.imagePullPolicy Launcher.imagePullPolicy Scheduler.imagePullPolicy Server.imagePullPolicy
	scheduling.schedulingPolicy scheduling.schedulingConstraints disruptionMode.single

	trialTemplate.retain

	checksum nodesortpolicy usergroupresolver quotapreemptionenabled limits.limit partitions.name
`)

var (
	fieldsHere = regexp.MustCompile(`unknown field; the fields here are (.*)`)
	wrongType  = regexp.MustCompile(`^(?:queue \S+: )?must be (?:a map|a list|a string|a single value|a (?:whole )?number|true or false)`)
	inPod      = regexp.MustCompile(`\.(?:template|pod|trialSpec)\b`)
	indices    = regexp.MustCompile(`\[\d+\]`)
)

// outcome returns all that is made of a document, warnings and notes aside, or else why it is refused.
func outcome(root *yamldoc.Node) string {
	text := bytes.NewReader(root.JSON())
	if root.Get("partitions") != nil {
		config, _, err := ReadQueues(text, "")
		return described(config, err)
	}
	documents, err := Read(text, "", Options{VolumeRoot: "/volumes", Volumes: map[string]string{"s:/p": "/export"}, SecretRoot: "/secrets", Dir: "testdata"})
	if err != nil {
		return described("", err)
	}
	return described(Document{Framework: documents[0].Framework, Experiment: documents[0].Experiment}, nil)
}

func described[T any](result T, err error) string {
	if fault, ok := errors.AsType[*Error](err); ok {
		return fault.Message
	}
	encoded, _ := json.Marshal(result)
	return string(encoded)
}

// withValueAt returns root with a key of the map at path set to a value.
func withValueAt(root *yamldoc.Node, path, key string, value *yamldoc.Node) *yamldoc.Node {
	return root.Edit(func(at string, n *yamldoc.Node) *yamldoc.Node {
		if at != path {
			return n
		}
		return withKey(n, key, value)
	})
}

// fieldSurvey learns the fields of each map from the error for an unknown one, so it finds those that are added later.
type fieldSurvey struct {
	values []*yamldoc.Node
	// counts says whether a field has ever changed an outcome.
	counts map[string]bool
}

// visit tries each field of the map at path, and then those within it.
func (s *fieldSurvey) visit(root *yamldoc.Node, path string) {
	listed := fieldsHere.FindStringSubmatch(outcome(withValueAt(root, path, "qqqqqqqq", s.values[0])))
	if listed == nil {
		return
	}
	before := outcome(root)
	for key := range strings.SplitSeq(listed[1], ", ") {
		field := yamldoc.Field(path, key)
		name := indices.ReplaceAllString(field, "")
		if s.counts[name] || slices.ContainsFunc(harmless, func(end string) bool { return strings.HasSuffix("."+name, "."+end) }) {
			continue
		}
		s.counts[name] = slices.ContainsFunc(s.values, func(value *yamldoc.Node) bool {
			after := outcome(withValueAt(root, path, key, value))
			return after != before && !wrongType.MatchString(after) && !strings.Contains(after, "unknown field")
		})
		// A map that the sample lacks is tried with one field at a time.
		if inner := withValueAt(root, path, key, &yamldoc.Node{Kind: yamldoc.Map}); root.Get(field) == nil && strings.HasPrefix(outcome(inner), "{") {
			s.visit(inner, field)
		}
	}
}

func TestEveryFieldIsHonouredRefusedOrListedAsHarmless(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	file, err := os.ReadFile("testdata/fields.yaml")
	if err != nil {
		t.Fatal(err)
	}
	samples, err := yamldoc.Parse(bytes.NewReader(append([]byte("['7', 'true', 'false', x, [y], [[x]], [{}], {}, {cpu: '7'}, {x: {}}, {queue: a, yunikorn.apache.org/queue: a}]\n---\n"), file...)))
	if err != nil {
		t.Fatal(err)
	}
	kinds := map[string]*fieldSurvey{}
	for _, root := range samples[1:] {
		if result := outcome(root); !strings.HasPrefix(result, "{") {
			t.Fatalf("the sample on line %d is refused: %s", root.Line, result)
		}
		kind := textAt(root, "apiVersion") + " " + textAt(root, "kind")
		kinds[kind] = cmp.Or(kinds[kind], &fieldSurvey{samples[0].Items, map[string]bool{}})
		root.Edit(func(path string, n *yamldoc.Node) *yamldoc.Node {
			// Pods are read by one package, so the Job's stand for all.
			if n.Kind == yamldoc.Map && (kind == "batch/v1 Job" || !inPod.MatchString(path)) {
				kinds[kind].visit(root, path)
			}
			return n
		})
	}
	for kind, s := range kinds {
		if len(s.counts) < 10 {
			t.Errorf("%s: found only the fields %v", kind, s.counts)
		}
		for _, name := range slices.Sorted(maps.Keys(s.counts)) {
			if !s.counts[name] && !s.hasFields(name) {
				t.Errorf("%s: %s is accepted and changes nothing; honour it, refuse it, give it a use in testdata/fields.yaml, or list it as harmless", kind, name)
			}
		}
	}
}

// hasFields reports whether a field is a map whose own fields have been tried.
func (s *fieldSurvey) hasFields(name string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(s.counts)), func(other string) bool { return strings.HasPrefix(other, name+".") })
}
