package pod

import (
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// fate is what becomes of a field that Kubernetes knows and Aurora lacks. The
// zero value passes it over: it asks for nothing that a task would miss.
type fate struct {
	fatal  bool
	reason string
	// harmless are values that ask for nothing, such as Kubernetes's default.
	harmless []string
}

func dropped(reason string, harmless ...string) fate { return fate{false, reason, harmless} }
func refused(reason string) fate                     { return fate{fatal: true, reason: reason} }

const (
	noAPI       = "there is no Kubernetes API for a task to call"
	agentsDNS   = "a task uses its agent's host name and name service"
	noIsolation = "a container shares its agent's processes and shared memory, and runs as the task's user"
	asRole      = "processes run as the Aurora role's user, with its privileges"
	byTier      = "use spec.aurora.tier to say how a task may be preempted"
	byAurora    = "Aurora places the tasks; use the task's constraints"
	noTerminal  = "a process has no terminal and no input"
)

var podFields = map[string]fate{
	"activeDeadlineSeconds": refused("a task has no deadline of its own; use spec.runPolicy.activeDeadlineSeconds"),
	"ephemeralContainers":   refused("they cannot be part of a template"),
	"resourceClaims":        refused("Aurora has no claims; ask for nvidia.com/gpu under a container's limits"),
	"schedulingGates":       refused("nothing would lift the gate; hold the Framework with executionType: Create"),

	"affinity":                     dropped(byAurora),
	"topologySpreadConstraints":    dropped(byAurora),
	"schedulerName":                dropped(byAurora, "default-scheduler"),
	"workloadRef":                  dropped(byAurora),
	"priority":                     dropped(byTier, "0"),
	"priorityClassName":            dropped(byTier),
	"preemptionPolicy":             dropped(byTier),
	"serviceAccount":               dropped(noAPI),
	"serviceAccountName":           dropped(noAPI),
	"automountServiceAccountToken": dropped(noAPI, "false"),
	"enableServiceLinks":           dropped("Aurora has no Services", "false"),
	"readinessGates":               dropped("Aurora has no Services"),
	"imagePullSecrets":             dropped("an image is pulled with the registry login that the task's user has on the agent"),
	"securityContext":              dropped(asRole),
	"hostname":                     dropped(agentsDNS),
	"hostnameOverride":             dropped(agentsDNS),
	"subdomain":                    dropped(agentsDNS),
	"setHostnameAsFQDN":            dropped(agentsDNS, "false"),
	"hostAliases":                  dropped(agentsDNS),
	"dnsConfig":                    dropped(agentsDNS),
	"dnsPolicy":                    dropped(agentsDNS, "Default"),
	"hostNetwork":                  dropped("a task always shares its agent's network", "true"),
	"hostPID":                      dropped(noIsolation, "true", "false"),
	"hostIPC":                      dropped(noIsolation, "true", "false"),
	"hostUsers":                    dropped(noIsolation, "true"),
	"shareProcessNamespace":        dropped("a task's processes always see each other", "true"),
	"runtimeClassName":             dropped("spec.aurora.containerRuntime or --container-runtime chooses what runs the images"),
	"overhead":                     dropped("Aurora adds its own executor's overhead"),
	"os":                           dropped("tasks run on the agents' system"),
}

var containerFields = map[string]fate{
	"volumeDevices":      refused("Aurora attaches no block devices"),
	"restartPolicyRules": refused("use spec.failureRules and the task's retryPolicy"),

	"securityContext":        dropped(asRole),
	"imagePullPolicy":        dropped("an image is pulled only if the task's user does not have it on the agent; for a new version, name a new tag or a digest", "IfNotPresent"),
	"stdin":                  dropped(noTerminal, "false"),
	"stdinOnce":              dropped(noTerminal, "false"),
	"tty":                    dropped(noTerminal, "false"),
	"resizePolicy":           dropped("a task is never resized"),
	"terminationMessagePath": dropped("a failure's message is the end of the process's output"),

	"terminationMessagePolicy": {},
}

var mountFields = map[string]fate{
	"mountPropagation":  dropped("a container sees what was mounted when it started", "None"),
	"recursiveReadOnly": dropped("the container runtime decides whether mounts below a read-only one can be written", "Disabled", "IfPossible"),
}

// otherVolumes maps each kind of volume that cannot be had to what to do instead.
var otherVolumes = func() map[string]string {
	sources := map[string]string{
		"downwardAPI": "use the FC_* variables",
		"gitRepo":     "use the task's files or fetch",
		"image":       "use the task's files or fetch",
		"ephemeral":   "use an emptyDir, and ask for ephemeral-storage",
	}
	for _, name := range strings.Fields(`csi cephfs glusterfs iscsi rbd fc flexVolume flocker cinder
		gcePersistentDisk awsElasticBlockStore azureFile azureDisk vsphereVolume quobyte photonPersistentDisk portworxVolume scaleIO storageos`) {
		sources[name] = "mount it on every agent, and write a hostPath"
	}
	return sources
}()

func (c *converter) checkFields() {
	c.applyFates(c.path, podFields)
	for _, m := range c.all {
		c.applyFates(m.path, containerFields)
		c.applyFates(m.path+".lifecycle", map[string]fate{
			"postStart":  refused("make it part of the container's command"),
			"preStop":    dropped("a process gets SIGTERM alone, and can trap that"),
			"stopSignal": dropped("a process gets SIGTERM", "SIGTERM"),
		})
	}
}

func (c *converter) applyFates(path string, fates map[string]fate) {
	n := c.root.Get(path)
	if n == nil {
		return
	}
	for _, entry := range n.Entries {
		f, field := fates[entry.Key], yamldoc.Field(path, entry.Key)
		switch {
		case f.reason == "" || entry.Value.Empty():
		case slices.ContainsFunc(f.harmless, func(value string) bool { return strings.EqualFold(value, entry.Value.Text) }):
		case f.fatal:
			c.failf(field, "is not supported: %s", f.reason)
		default:
			c.warnf(field, "is ignored: %s", f.reason)
		}
	}
}
