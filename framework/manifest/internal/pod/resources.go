package pod

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/lazy"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// resource is one of the four that Aurora knows. Amounts are whole numbers of
// millicores, bytes or GPUs, held in a float64 so that no sum overflows.
type resource struct {
	// names are Kubernetes's, and field is the task's.
	names []string
	field string
	read  func(n *yamldoc.Node, path string) (float64, error)
	// enforced is set where a task that exceeds its reservation is killed. There a
	// container's limit is reserved in preference to its request.
	enforced bool
	fallback spec.Bytes
}

var (
	cpu    = resource{names: []string{"cpu"}, field: "cpu", read: readCPU}
	memory = resource{[]string{"memory"}, "memory", readBytes, true, spec.DefaultMemory}
	disk   = resource{[]string{"ephemeral-storage"}, "disk", readBytes, true, spec.DefaultDisk}
	gpu    = resource{names: []string{"nvidia.com/gpu", "alpha.kubernetes.io/nvidia-gpu"}, field: "gpu", read: readCount}
)

func readCPU(n *yamldoc.Node, path string) (float64, error) {
	var cores spec.Cores
	err := yamldoc.Decode(decoder, n, path, &cores)
	// Kubernetes rounds up to a millicore. The inner rounding removes binary noise.
	return math.Ceil(math.Round(float64(cores)*1e9) / 1e6), err
}

func readBytes(n *yamldoc.Node, path string) (float64, error) {
	var size spec.Bytes
	err := yamldoc.Decode(decoder, n, path, &size)
	return float64(size), err
}

func readCount(n *yamldoc.Node, path string) (float64, error) {
	var count uint16
	err := yamldoc.Decode(decoder, n, path, &count)
	return float64(count), err
}

func (c *converter) resources() {
	c.Origins["resources"] = c.mains()[0].path + ".resources"
	c.checkResourceNames(c.path+".resources", c.Spec.Resources)
	for _, m := range c.all {
		c.checkResourceNames(m.path+".resources", m.Resources)
	}
	r := &c.task.Resources
	if *r != (spec.Resources{}) {
		delete(c.Origins, "resources")
	}
	const most = 1 << 62 // far past what validation accepts
	r.CPU = cmp.Or(r.CPU, spec.Cores(c.total(cpu, r.CPU != 0)/1000))
	r.Memory = cmp.Or(r.Memory, spec.Bytes(min(c.total(memory, r.Memory != 0), most)))
	r.Disk = cmp.Or(r.Disk, spec.Bytes(min(c.total(disk, r.Disk != 0), most)))
	r.GPU = cmp.Or(r.GPU, int(c.total(gpu, r.GPU != 0)))
}

func (c *converter) checkResourceNames(path string, r requirements) {
	if !r.Claims.Empty() {
		c.failf(path+".claims", "is not supported: %s", podFields["resourceClaims"].refusal)
	}
	known := []string{cpu.names[0], memory.names[0], disk.names[0], gpu.names[0], gpu.names[1]}
	for i, amounts := range []map[string]*yamldoc.Node{r.Requests, r.Limits} {
		for _, name := range sortedKeys(amounts) {
			field := path + []string{".requests.", ".limits."}[i] + name
			switch near := yamldoc.Nearest(name, known); {
			case near == name || amounts[name].Kind == yamldoc.Null || zero().MatchString(amounts[name].Text):
			case name == gpu.field:
				c.failf(field, "unknown resource; did you mean %q?", gpu.names[0])
			case isExtended(name) && (near == "" || !strings.HasPrefix(name, "nvid")):
				c.extended(field, name)
			case near != "":
				c.failf(field, "unknown resource; did you mean %q?", near)
			default:
				c.failf(field, "is not supported: Aurora reserves only cpu, memory, ephemeral-storage and nvidia.com/gpu")
			}
		}
	}
}

// amount is a quantity and where it was written. Zero is the same as none.
type amount struct {
	value float64
	path  string
}

// total is Kubernetes's effective amount: the most that is needed at any one
// time, by an init container and the sidecars before it, or by all the rest.
func (c *converter) total(r resource, overridden bool) float64 {
	var running, peak float64
	var largest amount
	var silent *member
	for _, m := range c.all {
		a := c.reservation(r, m.path+".resources", m.Resources)
		if a.value > largest.value {
			largest = a
		}
		if a.value == 0 {
			silent = cmp.Or(silent, m)
		}
		peak = max(peak, running+a.value)
		if !m.init || m.sidecar() {
			running += a.value
		}
	}
	if whole := c.reservation(r, c.path+".resources", c.Spec.Resources); whole.value > 0 {
		peak, largest, silent = whole.value, whole, nil
	}
	switch {
	case peak == 0:
	case overridden:
		c.warnf(largest.path, "is replaced by the task's resources.%s", r.field)
	default:
		c.Origins["resources."+r.field] = largest.path
		// Kubernetes leaves such a container unbounded. Here it would have only what the others leave.
		if silent != nil && r.enforced && peak < float64(r.fallback) {
			c.warnf(silent.path+".resources", "names no %s, and all containers share one limit, which is raised to the default of %v", r.names[0], r.fallback)
			peak = float64(r.fallback)
		}
	}
	return peak
}

func (c *converter) reservation(r resource, path string, written requirements) amount {
	request, limit := c.amount(r, path+".requests", written.Requests), c.amount(r, path+".limits", written.Limits)
	switch {
	case request.value == 0:
		return limit
	case limit.value == 0:
		if r.enforced {
			c.warnf(request.path, "is also the limit: Aurora ends a task that uses more than it reserved")
		}
		return request
	case request.value > limit.value:
		c.failf(request.path, "is more than the limit")
	case r.field == gpu.field && request.value != limit.value:
		c.failf(request.path, "must equal the limit")
	case r.enforced:
		return limit
	}
	return request
}

var zero = lazy.Regexp(`^0+(?:\.0*)?(?:[KMGTPE]i|[mkMGTPE])?$`)

func (c *converter) amount(r resource, path string, amounts map[string]*yamldoc.Node) amount {
	var found amount
	for _, name := range r.names {
		n, field := amounts[name], yamldoc.Field(path, name)
		if n == nil || zero().MatchString(n.Text) {
			continue
		}
		if n.Kind == yamldoc.Null {
			c.warnOnce(field, "has no value, which counts as none, as in Kubernetes")
			continue
		}
		if found.path != "" {
			c.failf(field, "cannot be combined with %s", r.names[0])
		}
		value, err := r.read(n, field)
		if fault, ok := errors.AsType[*yamldoc.Error](err); ok {
			c.failf(field, "%s", fault.Message)
			value = 0
		}
		found = amount{value, field}
	}
	return found
}

// isExtended reports whether a resource is one that only some nodes offer.
func isExtended(name string) bool {
	return strings.Contains(name, "/") || strings.HasPrefix(name, "hugepages-")
}

// gpuByAnotherName matches a share or a model of NVIDIA's GPUs, and the mark of a pod whose GPUs HiveD gives it.
var gpuByAnotherName = lazy.Regexp(`^nvidia\.com/(?:mig-|.*gpu|.*rtx|g?[a-z]\d)|^hivedscheduler\.`)

// extended places the task on an agent that says it has the resource. Aurora cannot count it.
func (c *converter) extended(path, name string) {
	_, known := c.task.Constraints[name]
	switch {
	case gpuByAnotherName().MatchString(name):
		c.failf(path, "is not supported: a task gets only the whole GPUs that it reserves; ask for nvidia.com/gpu")
	case !known:
		c.warnf(path, "becomes a constraint: the task waits for an agent with the Mesos attribute %s:true; no amount is reserved, and no device is added to a container", name)
		c.constrain(path, name, "true")
	}
}

// resourceField returns a container's request or limit in units of the divisor, rounded up.
func (c *converter) resourceField(m *member, path string, ref *resourceRef) text {
	side, name, _ := strings.Cut(ref.Resource, ".")
	known := []resource{cpu, memory, disk}
	which := slices.IndexFunc(known, func(r resource) bool { return r.names[0] == name })
	owner := slices.IndexFunc(c.all, func(other *member) bool { return other.Name == cmp.Or(ref.ContainerName, m.Name) })
	switch {
	case which < 0 || side != "limits" && side != "requests":
		c.failf(path+".resource", "must be the limits or the requests of cpu, memory or ephemeral-storage, as in limits.cpu")
		return ""
	case owner < 0:
		c.failf(path+".containerName", "there is no container %s", yamldoc.Quote(ref.ContainerName))
		return ""
	}
	r, of := known[which], c.all[owner]
	value := c.amount(r, of.path+".resources.limits", of.Resources.Limits).value
	if side == "requests" {
		value = cmp.Or(c.amount(r, of.path+".resources.requests", of.Resources.Requests).value, value)
	} else if value == 0 {
		c.failf(path, "would give all that the node has, since the container has no limit on %s; write that limit", name)
	}
	// A printed manifest has a divisor of 0 where none was written.
	divisor := &yamldoc.Node{Kind: yamldoc.Scalar, Text: "1"}
	if !ref.Divisor.Empty() && !zero().MatchString(ref.Divisor.Text) {
		divisor = ref.Divisor
	}
	unit, err := r.read(divisor, path)
	if err != nil || unit <= 0 {
		c.failf(path+".divisor", "must be an amount of %s", name)
		return ""
	}
	return text(strconv.FormatFloat(math.Ceil(value/unit), 'f', 0, 64))
}
