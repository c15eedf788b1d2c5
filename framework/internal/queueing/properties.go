package queueing

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/lazy"
)

// settings are a queue's properties, with inheritance and defaults applied.
type settings struct {
	fair, ignorePriority bool
	offset               int64
	priorityFence        bool
	preemptionFence      bool
	immune               bool
	// straddlers lets work be preempted although part of it lies within the guarantee.
	straddlers      bool
	preemptionDelay time.Duration
	starvationDelay time.Duration
	roles           []string
	// executor is what the cluster adds to each task. Only root's counts.
	executor Resources
}

// ownRole stands for the Aurora role that is named like the user.
const ownRole = "$user"

var defaultSettings = settings{
	straddlers: true, preemptionDelay: 30 * time.Second, starvationDelay: 5 * time.Minute, roles: []string{ownRole},
	executor: Resources{MilliCPU: 250, Memory: 128 << 20},
}

// child returns the settings of a child with these properties.
func (s settings) child(properties map[string]string) settings {
	s.offset, s.priorityFence, s.preemptionFence = 0, false, false
	for key, value := range properties {
		_ = s.set(key, value) // Config.Validate or Config.Warnings reports it.
	}
	return s
}

// set changes nothing if it fails.
func (s *settings) set(key, value string) error {
	value = strings.TrimSpace(value)
	read, ok := propertyReaders[key]
	if !ok {
		return errors.New("it is not one of " + strings.Join(slices.Sorted(maps.Keys(propertyReaders)), ", "))
	}
	return read(s, value)
}

// ownProperty matches the keys that are, or are slips for, those of propertyReaders. YuniKorn lets a site add others.
var ownProperty = lazy.Regexp(`(?i)^(?:application\.sort|priority|preemption|starvation|executor|aurora)`)

var propertyReaders = map[string]func(*settings, string) error{
	"application.sort.policy": func(s *settings, value string) error {
		if strings.EqualFold(value, "stateaware") {
			value = "fifo"
		}
		return readSwitch(&s.fair, value, "fifo", "fair")
	},
	"application.sort.priority": func(s *settings, value string) error {
		return readSwitch(&s.ignorePriority, value, "enabled", "disabled")
	},
	"priority.offset": func(s *settings, value string) error {
		offset, err := strconv.ParseInt(value, 10, 32)
		if err != nil {
			return fmt.Errorf("%q is not a 32-bit integer", value)
		}
		s.offset = offset
		return nil
	},
	"priority.policy": func(s *settings, value string) error {
		return readSwitch(&s.priorityFence, value, "default", "fence")
	},
	"preemption.policy": func(s *settings, value string) error {
		switch strings.ToLower(value) {
		case "default":
		case "fence":
			s.preemptionFence = true
		case "disabled":
			s.immune = true
		default:
			return fmt.Errorf("%q is not default, fence or disabled", value)
		}
		return nil
	},
	"preemption.straddlers": func(s *settings, value string) error {
		return readSwitch(&s.straddlers, value, "disabled", "enabled")
	},
	"preemption.delay": func(s *settings, value string) error { return readDelay(&s.preemptionDelay, value) },
	"starvation.delay": func(s *settings, value string) error { return readDelay(&s.starvationDelay, value) },
	"executor.vcore": func(s *settings, value string) error {
		var cores spec.Cores
		if err := cores.UnmarshalText([]byte(value)); err != nil && value != "0" || cores > 1e6 {
			return fmt.Errorf("%q is not a number of cores, such as 250m", value)
		}
		s.executor.MilliCPU = int64(math.Round(float64(cores) * 1000))
		return nil
	},
	"executor.memory": func(s *settings, value string) error {
		var size spec.Bytes
		if err := size.UnmarshalText([]byte(value)); err != nil && value != "0" {
			return fmt.Errorf("%q is not a size, such as 128Mi", value)
		}
		s.executor.Memory = int64(size)
		return nil
	},
	"aurora.roles": func(s *settings, value string) error {
		s.roles = strings.Fields(strings.ReplaceAll(value, ",", " "))
		return nil
	},
}

func readSwitch(into *bool, value, off, on string) error {
	if !strings.EqualFold(value, off) && !strings.EqualFold(value, on) {
		return fmt.Errorf("%q is not %s or %s", value, off, on)
	}
	*into = strings.EqualFold(value, on)
	return nil
}

func readDelay(into *time.Duration, value string) error {
	delay, err := time.ParseDuration(value)
	if err != nil || delay <= 0 {
		return fmt.Errorf("%q is not a duration above zero, such as 30s or 5m", value)
	}
	*into = min(delay, 10*365*24*time.Hour) // so that a multiple of it still fits
	return nil
}
