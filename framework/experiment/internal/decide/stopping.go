package decide

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
)

// maxSetting is as many of a metric's first values as are sure to be kept.
const maxSetting = 10_000

// stoppingRules are those of early stopping. At most one is not the zero value.
type stoppingRules struct {
	median  medianRule
	halving halvingRule
}

// CheckEarlyStopping returns what is wrong with a rule, which may be nil, as a *spec.FieldError.
func CheckEarlyStopping(rule *spec.Algorithm) error {
	_, err := newStoppingRules(rule)
	return err
}

func newStoppingRules(rule *spec.Algorithm) (r stoppingRules, _ error) {
	refuse := func(field, format string, text ...any) (stoppingRules, error) {
		return stoppingRules{}, &spec.FieldError{Field: "spec.earlyStopping." + field, Message: fmt.Sprintf(format, text...)}
	}
	type setting struct {
		value *int
		least int
	}
	var settings map[string]setting
	switch {
	case rule == nil:
		return r, nil
	case rule.AlgorithmName == "medianstop":
		r.median = medianRule{minTrials: 3, startStep: 4}
		settings = map[string]setting{"min_trials_required": {&r.median.minTrials, 1}, "start_step": {&r.median.startStep, 1}}
	case rule.AlgorithmName == "asha":
		r.halving = halvingRule{factor: defaultFactor}
		r.halving.fixed = slices.ContainsFunc(rule.AlgorithmSettings, func(s spec.AlgorithmSetting) bool { return s.Name == "eta" })
		settings = map[string]setting{"eta": {&r.halving.factor, 2}, "start_step": {&r.halving.startStep, 1}}
	default:
		return refuse("algorithmName", "there is no rule %q; the rules are asha and medianstop", rule.AlgorithmName)
	}
	for i, given := range rule.AlgorithmSettings {
		at, setting := fmt.Sprintf("algorithmSettings[%d].", i), settings[given.Name]
		if setting.value == nil {
			return refuse(at+"name", "%s has no setting %q; it has %s", rule.AlgorithmName, given.Name, strings.Join(slices.Sorted(maps.Keys(settings)), " and "))
		}
		n, err := strconv.Atoi(given.Value)
		if err != nil || n < setting.least || n > maxSetting {
			return refuse(at+"value", "%s must be a whole number from %d to %d, not %q", given.Name, setting.least, maxSetting, given.Value)
		}
		*setting.value = n
	}
	return r, nil
}
