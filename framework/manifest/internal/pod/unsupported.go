package pod

import (
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/internal/lazy"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// fate is what becomes of a field that Kubernetes knows and Aurora lacks. The zero value accepts it, and lists it
// in Result.Ignored: it is about Kubernetes's own placement, identity or privileges, and a task's work is the same without it.
type fate struct {
	// refusal, if set, says why the work would not be the same, and what to write instead.
	refusal string
	// idle are values that ask for nothing, such as Kubernetes's default.
	idle []string
}

func ignored(idle ...string) fate                 { return fate{idle: idle} }
func refused(refusal string, idle ...string) fate { return fate{refusal, idle} }

const (
	noAPI     = "there is no Kubernetes API for a task to call"
	agentsDNS = "a task uses its agent's name service"
)

var podFields = map[string]fate{
	"ephemeralContainers": refused("they cannot be part of a template"),
	"resourceClaims":      refused("Aurora has no claims; ask for nvidia.com/gpu under a container's limits"),
	"schedulingGates":     refused("nothing would lift the gate; hold the job with spec.executionType: Create"),
	"hostAliases":         refused(agentsDNS + "; write the address in place of the name, or add the name to the agents' /etc/hosts"),

	"affinity":                     ignored(),
	"topologySpreadConstraints":    ignored(),
	"schedulerName":                ignored("default-scheduler"),
	"workloadRef":                  ignored(),
	"schedulingGroup":              ignored(),
	"evictionResponders":           ignored(),
	"priority":                     ignored("0"),
	"priorityClassName":            ignored(),
	"preemptionPolicy":             ignored(),
	"serviceAccount":               ignored(),
	"serviceAccountName":           ignored(),
	"automountServiceAccountToken": ignored("false"),
	"enableServiceLinks":           ignored("false"),
	"readinessGates":               ignored(),
	"imagePullSecrets":             ignored(),
	"securityContext":              ignored(),
	"subdomain":                    ignored(),
	"setHostnameAsFQDN":            ignored("false"),
	"dnsConfig":                    ignored(),
	"dnsPolicy":                    ignored("Default"),
	"hostPID":                      ignored("true", "false"),
	"hostIPC":                      ignored("true", "false"),
	"hostUsers":                    ignored("true"),
	"shareProcessNamespace":        ignored("true"),
	"runtimeClassName":             ignored(),
	"overhead":                     ignored(),
	"os":                           ignored(),
}

var containerFields = map[string]fate{
	"volumeDevices":      refused("Aurora attaches no block devices"),
	"restartPolicyRules": refused("use spec.failureRules"),

	"securityContext":          ignored(),
	"stdinOnce":                ignored("false"),
	"tty":                      ignored("false"),
	"resizePolicy":             ignored(),
	"terminationMessagePath":   ignored("/dev/termination-log"),
	"terminationMessagePolicy": ignored("File", "FallbackToLogsOnError"),
}

var mountFields = map[string]fate{
	"mountPropagation":  ignored("None"),
	"bindMountOptions":  ignored(),
	"recursiveReadOnly": ignored("Disabled", "IfPossible"),
}

// otherVolumes maps each kind of volume that cannot be had to what to do instead.
var otherVolumes = map[string]string{
	"downwardAPI": "use the FC_* variables",
	"gitRepo":     "use the task's files or fetch",
	"image":       "use the task's files or fetch",
	"ephemeral":   "use an emptyDir, and ask for ephemeral-storage",
}

// driverVolumes are the kinds of volume that a driver of Kubernetes's would mount. The agents must have each, as they have an NFS export.
var driverVolumes = strings.Fields(`csi cephfs glusterfs iscsi rbd fc flexVolume flocker cinder
	gcePersistentDisk awsElasticBlockStore azureFile azureDisk vsphereVolume quobyte photonPersistentDisk portworxVolume scaleIO storageos`)

func (c *converter) checkFields() {
	const otherDNS = agentsDNS + "; write names in full, or set this in the agents' /etc/resolv.conf"
	c.applyFates(c.path+".dnsConfig", map[string]fate{"nameservers": refused(otherDNS), "searches": refused(otherDNS)})
	c.applyFates(c.path+".os", map[string]fate{"name": refused("the agents run Linux", "linux")})
	c.applyFates(c.path, podFields)
	for _, m := range c.all {
		c.applyFates(m.path, containerFields)
		c.checkLifecycle(m)
		c.checkInput(m)
	}
}

var onlySleeps = lazy.Regexp(`^(?:\S*sh -c )?\S*sleep [\d.]+s?$`)

func (c *converter) checkLifecycle(m *member) {
	const trap = "a process gets SIGTERM and nothing else; have the container's command trap that signal"
	path := m.path + ".lifecycle"
	fates := map[string]fate{
		"postStart":  refused("make it part of the container's command"),
		"preStop":    refused(trap),
		"stopSignal": refused(trap, "SIGTERM"),
	}
	// A pause is there for a Service to stop sending requests.
	var command []string
	_ = yamldoc.Decode(decoder, m.Lifecycle.PreStop.Get("exec.command"), path, &command) // what is no list is refused
	if m.Lifecycle.PreStop.Get("sleep") != nil || onlySleeps().MatchString(strings.Join(command, " ")) {
		fates["preStop"] = ignored()
	}
	c.applyFates(path, fates)
}

var waitsForInput = lazy.Regexp(`^(?:\S*/)?(?:(?:ba|z)?sh|cat|python3?)$`)

// checkInput refuses a container that its open input would keep running, and that here would succeed at once.
func (c *converter) checkInput(m *member) {
	words := strings.Join(slices.Concat(m.Command, m.Args), " ")
	switch {
	case !m.Stdin:
	case waitsForInput().MatchString(words):
		c.refusef(m.path+".stdin", "is not supported: a process has no input, so %s would end at once; give it work, or write [sleep, infinity]", words)
	default:
		c.ignore(m.path + ".stdin")
	}
}

func (c *converter) applyFates(path string, fates map[string]fate) {
	n := c.root.Get(path)
	if n == nil {
		return
	}
	for _, entry := range n.Entries {
		f, listed := fates[entry.Key]
		switch field := yamldoc.Field(path, entry.Key); {
		case !listed || entry.Value.Empty():
		case slices.ContainsFunc(f.idle, func(value string) bool { return strings.EqualFold(value, entry.Value.Text) }):
		case f.refusal != "":
			c.refusef(field, "is not supported: %s", f.refusal)
		default:
			c.ignore(field)
		}
	}
}

func (c *converter) ignore(path string) { c.Ignored = append(c.Ignored, path) }
