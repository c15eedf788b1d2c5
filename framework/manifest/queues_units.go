package manifest

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/internal/lazy"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// queueResources maps the names that a file may use to what queues count.
var queueResources = map[string]queue.Resource{
	"vcore": queue.MilliCPU, "cpu": queue.MilliCPU,
	"memory": queue.Memory,
	"disk":   queue.Disk, "ephemeral-storage": queue.Disk,
	"gpu": queue.GPU, "nvidia.com/gpu": queue.GPU, "amd.com/gpu": queue.GPU,
}

// quota converts the amounts written at at, which are to stand at field in the Config.
// zeros says that there are some, and that all are zero.
func (p *partitionReader) quota(written map[string]string, at queueSite, field string) (q queue.Quota, zeros bool, err error) {
	p.origins[field], zeros = at.path, len(written) > 0
	names := map[queue.Resource]string{}
	for _, name := range slices.Sorted(maps.Keys(written)) {
		here, resource := at.at(name), queueResources[strings.ToLower(name)]
		amount, bare, err := parseQueueQuantity(written[name], resource, p.flat)
		if err != nil {
			return nil, false, p.errorf(here, "%v", err)
		}
		zeros = zeros && amount == 0
		switch {
		case resource == "":
			const advice = "queues count vcore, memory, disk and gpu"
			if near := yamldoc.Nearest(name, []string{"vcore", "cpu", "memory", "disk", "gpu", "nvidia.com/gpu"}); near != "" && !otherVendor(name, near) {
				return nil, false, p.errorf(here, "unknown resource; did you mean %q?", near)
			}
			if name == "pods" {
				return nil, false, p.errorf(here, "is not supported: %s, and not tasks; bound one of those, or maxapplications", advice)
			}
			p.warnf(here, "the resource %s is ignored, since no task can ask for it; %s", yamldoc.Quote(name), advice)
			continue
		case names[resource] != "":
			return nil, false, p.errorf(here, "is the same resource as %s", names[resource])
		case bare && isSize(resource) && amount > 0 && amount < 1<<20:
			p.warnf(here, "%[1]d means %[1]d bytes; did you mean %[1]dMi?", amount)
		}
		if q == nil {
			q = queue.Quota{}
		}
		q[resource], names[resource], p.origins[field+"."+string(resource)] = amount, name, here.path
	}
	return q, zeros, nil
}

// otherVendor reports whether a name such as intel.com/gpu only ends like one that queues count.
func otherVendor(name, near string) bool {
	return strings.Contains(name, "/") && !strings.Contains(near, "/")
}

func isSize(r queue.Resource) bool { return r == queue.Memory || r == queue.Disk }

var (
	queueQuantity = lazy.Regexp(`^(\d+)\s*([KMGTPE]i|[mkMGTPE])?$`)
	fraction      = lazy.Regexp(`^\d*\.\d`)
	queueUnits    = map[string]int64{"": 1, "m": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15, "E": 1e18,
		"Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40, "Pi": 1 << 50, "Ei": 1 << 60}
)

// parseQueueQuantity reads YuniKorn's quantities, which unlike Kubernetes's are whole numbers. bare says that it had no suffix.
func parseQueueQuantity(text string, resource queue.Resource, flat bool) (amount int64, bare bool, err error) {
	parts := queueQuantity().FindStringSubmatch(strings.TrimSpace(text))
	switch {
	case parts == nil && fraction().MatchString(text):
		return 0, false, fmt.Errorf("%s is not a whole number; use a smaller unit, as in 500m for half a vcore or 1536Mi for 1.5Gi", yamldoc.Quote(text))
	case parts == nil:
		return 0, false, fmt.Errorf("%s is not a whole number from zero up, with or without one of k, M, G, T, P, E, Ki, Mi, Gi, Ti, Pi, Ei", yamldoc.Quote(text))
	case parts[2] == "m" && resource != queue.MilliCPU:
		return 0, false, errors.New("only vcore takes the suffix m, for thousandths; M is a million and Mi is 1024Ki")
	}
	suffix := parts[2]
	factors := []int64{queueUnits[suffix]}
	if resource == queue.MilliCPU && suffix != "m" {
		factors = append(factors, 1000)
	} else if flat && suffix == "" && isSize(resource) {
		factors = append(factors, 1<<20)
	}
	amount, err = strconv.ParseInt(parts[1], 10, 64)
	for _, factor := range factors {
		if err != nil || amount > math.MaxInt64/factor {
			return 0, false, fmt.Errorf("%s is too large", yamldoc.Quote(text))
		}
		amount *= factor
	}
	return amount, suffix == "", nil
}
