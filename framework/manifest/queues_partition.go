package manifest

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// partitionReader makes a queue.Config of one partition.
type partitionReader struct {
	*queuesFile
	flat bool
	// origins maps paths in the Config to the paths in the file that they were made from.
	origins map[string]string
}

func (p *partitionReader) read(y partitionYAML, at queueSite) (queue.Config, error) {
	config := queue.Config{DisablePreemption: y.Preemption.Enabled != nil && !*y.Preemption.Enabled}
	root, err := p.tree(at)
	if err != nil {
		return config, err
	}
	if config.Root, err = p.queue(root, rootQueue); err != nil {
		return config, err
	}
	if p.flat {
		openToAll(&config.Root)
	}
	if err := p.partitionLimits(y.Limits, queueSite{at.path, rootQueue}, &config.Root); err != nil {
		return config, err
	}
	p.origins["placementRules"] = at.at("placementrules").path
	for i, written := range y.PlacementRules {
		rule, err := p.rule(written, at.item("placementrules", i))
		if err != nil {
			return config, err
		}
		config.PlacementRules = append(config.PlacementRules, rule)
	}
	if err := p.unused(y, at); err != nil {
		return config, err
	}
	if fault, ok := errors.AsType[*queue.FieldError](config.Validate()); ok {
		e := p.errorf(p.locate(fault), "%s", fault.Message)
		e.cause = fault
		return config, e
	}
	for _, w := range config.Warnings() {
		p.warnf(p.locate(w), "%s", w.Message)
	}
	return config, nil
}

// locate finds in the file what a fault of the Config is about.
func (p *partitionReader) locate(fault *queue.FieldError) queueSite {
	for end := len(fault.Field); end > 0; end = strings.LastIndexAny(fault.Field[:end], ".[") {
		origin, ok := p.origins[fault.Field[:end]]
		if !ok {
			continue
		}
		// The file's own keys are the Config's in lower case. A property's key is the user's.
		rest := fault.Field[end:]
		if !strings.HasPrefix(rest, ".properties.") {
			rest = strings.ToLower(rest)
		}
		return queueSite{origin + rest, fault.Queue}
	}
	return queueSite{queue: fault.Queue}
}

// unused checks the settings that have nothing to act on here.
func (p *partitionReader) unused(y partitionYAML, at queueSite) error {
	sorting := y.NodeSortPolicy
	if t := strings.ToLower(sorting.Type); t != "" && t != "fair" && t != "binpacking" {
		return p.errorf(at.at("nodesortpolicy.type"), "must be fair or binpacking, not %s", yamldoc.Quote(sorting.Type))
	}
	if sorting.Type != "" || len(sorting.ResourceWeights) > 0 {
		p.warnf(at.at("nodesortpolicy"), "is ignored, because Aurora places the tasks")
	}
	if y.Preemption.Quota {
		p.warnf(at.at("preemption.quotapreemptionenabled"), "is ignored: to lower a max evicts nothing")
	}
	if y.UserGroupResolver.Type != "" {
		p.warnf(at.at("usergroupresolver"), "is ignored, because a user's groups come with each submission")
	}
	return nil
}

// queue converts w, which is to stand at field in the Config.
func (p *partitionReader) queue(w *writtenQueue, field string) (queue.Queue, error) {
	var y queueYAML
	at := w.site()
	p.origins[field] = at.path
	if w.node != nil && w.node.Kind == yamldoc.Null {
		return queue.Queue{}, p.errorf(at, "has no value")
	}
	if err := decodeAt(w.node, at, &y); err != nil {
		return queue.Queue{}, err
	}
	if len(y.Children) > 0 && strings.Count(at.path, ".queues[") > 1 {
		return queue.Queue{}, p.errorf(at.at("children"), "is only for queues that stand side by side at the top; nest these under queues")
	}
	own, err := p.template(y.templateYAML, at, field)
	if err != nil {
		return queue.Queue{}, err
	}
	q := queue.Queue{Name: w.name, Parent: y.Parent, SubmitACL: y.SubmitACL, AdminACL: y.AdminACL,
		Guaranteed: own.Guaranteed, Max: own.Max, MaxApplications: own.MaxApplications, Properties: own.Properties}
	if q.Limits, err = p.limits(y.Limits, at, field); err != nil {
		return q, err
	}
	if y.ChildTemplate != nil {
		template, err := p.template(*y.ChildTemplate, at.at("childtemplate"), field+".childTemplate")
		if err != nil {
			return q, err
		}
		q.ChildTemplate = &template
	}
	for i, written := range w.children {
		child, err := p.queue(written, fmt.Sprintf("%s.queues[%d]", field, i))
		if err != nil {
			return q, err
		}
		q.Queues = append(q.Queues, child)
	}
	return q, nil
}

func (p *partitionReader) template(y templateYAML, at queueSite, field string) (queue.Template, error) {
	p.origins[field] = at.path
	t := queue.Template{MaxApplications: y.MaxApplications}
	if len(y.Properties) > 0 {
		t.Properties = y.Properties
	}
	guaranteed, _, err := p.quota(y.Resources.Guaranteed, at.at("resources.guaranteed"), field+".guaranteed")
	if err != nil {
		return t, err
	}
	t.Guaranteed = queue.Resources{MilliCPU: guaranteed[queue.MilliCPU], Memory: guaranteed[queue.Memory], Disk: guaranteed[queue.Disk], GPU: guaranteed[queue.GPU]}
	var zeros bool
	if t.Max, zeros, err = p.quota(y.Resources.Max, at.at("resources.max"), field+".max"); zeros {
		t.Max = nil
		p.warnf(at.at("resources.max"), "a max that is all zeros counts as unset; to forbid a resource, also give a max above zero for another")
	}
	return t, err
}

func (p *partitionReader) limits(written []limitYAML, at queueSite, field string) ([]queue.Limit, error) {
	var limits []queue.Limit
	for i, y := range written {
		here, field := at.item("limits", i), fmt.Sprintf("%s.limits[%d]", field, len(limits))
		p.origins[field] = here.path
		most, _, err := p.quota(y.MaxResources, here.at("maxresources"), field+".maxResources")
		if err != nil {
			return nil, err
		}
		if len(y.MaxResources) > 0 && len(most) == 0 && y.MaxApplications == 0 {
			p.warnf(here, "the limit is ignored, because all that it bounds is")
			continue
		}
		limits = append(limits, queue.Limit{Users: nilIfEmpty(y.Users), Groups: nilIfEmpty(y.Groups), MaxResources: most, MaxApplications: y.MaxApplications})
	}
	return limits, nil
}

func nilIfEmpty(names []string) []string {
	if len(names) == 0 {
		return nil
	}
	return names
}

// partitionLimits gives root the limits of its partition.
func (p *partitionReader) partitionLimits(written []limitYAML, at queueSite, root *queue.Queue) error {
	limits, err := p.limits(written, at, rootQueue)
	switch {
	case err != nil || len(limits) == 0:
		return err
	case len(root.Limits) > 0 && !reflect.DeepEqual(root.Limits, limits):
		return p.errorf(at.at("limits"), "the partition's limits are root's, and root has others; give them in one place")
	}
	root.Limits = limits
	return nil
}

func (p *partitionReader) rule(y ruleYAML, at queueSite) (queue.PlacementRule, error) {
	kind := strings.ToLower(y.Filter.Type)
	rule := queue.PlacementRule{Name: y.Name, Value: y.Value, Create: y.Create,
		Filter: queue.Filter{Deny: kind == "deny", Users: nilIfEmpty(y.Filter.Users), Groups: nilIfEmpty(y.Filter.Groups)}}
	if kind != "" && kind != "allow" && kind != "deny" {
		return rule, p.errorf(at.at("filter.type"), "must be allow or deny, not %s", yamldoc.Quote(y.Filter.Type))
	}
	if y.Parent == nil {
		return rule, nil
	}
	parent, err := p.rule(*y.Parent, at.at("parent"))
	rule.Parent = &parent
	return rule, err
}
