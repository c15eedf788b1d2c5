package spec

import (
	"cmp"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/internal/lazy"
)

const maxStages = 1000

// stagePlaceholder matches the placeholders whose value would differ from stage to stage.
var stagePlaceholder = lazy.Regexp(`\{\{FC_(?:TASK|POD|CONFIGMAP)\w*\}\}`)

// Validate returns the first thing wrong with the Pipeline or one of its templates as a *FieldError, or nil.
// Fields that have a default may be unset.
func (p *Pipeline) Validate() error {
	if err := p.ValidateGraph(); err != nil {
		return err
	}
	var c checker
	for i := range p.Spec.Stages {
		c.template(item("spec.stages", i)+".template", p.Spec.Stages[i].Template)
	}
	for i := range p.Spec.Stages {
		stage := &p.Spec.Stages[i]
		for _, variable := range sortedKeys(stage.EnvFromBest) {
			c.bestParameter(item("spec.stages", i)+".envFromBest."+variable, variable, stage, &p.Spec)
		}
	}
	return firstOf(c.all)
}

// ValidateGraph is Validate without all that needs the templates.
func (p *Pipeline) ValidateGraph() error {
	var c checker
	c.require(p.APIVersion == "" || p.APIVersion == APIVersion, "apiVersion", "must be %s, not %q", APIVersion, p.APIVersion)
	c.require(p.Kind == "" || p.Kind == KindPipeline, "kind", "must be %s, not %q", KindPipeline, p.Kind)
	c.objectName(&p.Metadata, objectName)
	c.request(&p.Metadata)
	c.name("metadata.namespace", cmp.Or(p.Metadata.Namespace, DefaultNamespace), objectName)

	s := &p.Spec
	c.sharedDir(s.SharedDir)
	c.require(!stagePlaceholder().MatchString(s.SharedDir), "spec.sharedDir", "cannot hold %s, because all stages share it", stagePlaceholder().FindString(s.SharedDir))
	c.require(s.ExecutionType == "" || slices.Contains(executionOrder, s.ExecutionType),
		"spec.executionType", "must be Create, Start or Stop, not %q", s.ExecutionType)
	c.require(len(s.Stages) > 0, "spec.stages", "needs at least one stage")
	c.require(len(s.Stages) <= maxStages, "spec.stages", "has %d stages; the limit is %d", len(s.Stages), maxStages)
	if len(c.all) == 0 {
		c.stages(s)
	}
	return firstOf(c.all)
}

func (c *checker) stages(s *PipelineSpec) {
	edges := map[string][]string{}
	for i := range s.Stages {
		stage, at := &s.Stages[i], item("spec.stages", i)
		_, twice := edges[stage.Name]
		c.name(at+".name", stage.Name, objectName)
		c.require(!twice, at+".name", "duplicate stage %q", stage.Name)
		edges[stage.Name] = stage.DependsOn
	}
	for i := range s.Stages {
		stage, at := &s.Stages[i], item("spec.stages", i)
		named := map[string]bool{}
		for j, name := range stage.DependsOn {
			_, known := edges[name]
			c.require(known, item(at+".dependsOn", j), "there is no stage %q", name)
			c.uniqueName(item(at+".dependsOn", j), name, named)
		}
		c.require(stage.When == "" || stage.When == WhenSucceeded || stage.When == WhenAlways, at+".when", "must be Succeeded or Always, not %q", stage.When)
		c.require(stage.When != WhenAlways || len(stage.DependsOn) > 0, at+".when", "needs dependsOn, which names the stages that it follows whatever becomes of them")
	}
	if cycle := findCycle(edges); cycle != nil {
		i := slices.IndexFunc(s.Stages, func(stage Stage) bool { return stage.Name == cycle[0] })
		c.require(false, item("spec.stages", i)+".dependsOn", "the stages form a cycle: %s", strings.Join(cycle, " -> "))
	}
}

func (c *checker) bestParameter(at, variable string, stage *Stage, s *PipelineSpec) {
	best := stage.EnvFromBest[variable]
	c.name(at, variable, shellName)
	c.require(slices.Contains(stage.DependsOn, best.Stage), at+".stage", "must be one of the stages in dependsOn, not %q", best.Stage)
	if len(c.all) > 0 {
		return
	}
	e := s.Stage(best.Stage).Template.Experiment
	if e == nil {
		c.require(false, at+".stage", "%s is no Experiment, so it has no best parameters", best.Stage)
		return
	}
	var names []string
	for _, p := range e.Spec.Parameters {
		names = append(names, p.Name)
		for _, value := range p.FeasibleSpace.List {
			c.require(p.Name != best.Parameter || !strings.Contains(value, "{{FC_"), at, "the value %q would not arrive as it is written, since its {{ starts a placeholder here", value)
		}
	}
	c.require(slices.Contains(names, best.Parameter), at+".parameter", "%s has no parameter %q; it has %s", best.Stage, best.Parameter, strings.Join(names, ", "))
}

// UpdateFaults returns all the reasons why p cannot take the place of old. Stages that still wait can be changed,
// added and removed, and the others cannot. Both must have their defaults set. Nothing keeps a new run from following a finished one.
func (p *Pipeline) UpdateFaults(old *Pipeline) []*FieldError {
	if old.Finished() {
		return nil
	}
	var c checker
	was, now := &old.Spec, &p.Spec
	c.require(slices.Index(executionOrder, was.ExecutionType) <= slices.Index(executionOrder, now.ExecutionType),
		"spec.executionType", "cannot go back from %s to %s until the Pipeline has finished", was.ExecutionType, now.ExecutionType)
	begun := slices.DeleteFunc(slices.Clone(old.Status.Stages), func(s StageStatus) bool { return s.State == StageWaiting && s.GoesOnFrom == "" })
	c.require(was.SharedDir == now.SharedDir || len(begun) == 0, "spec.sharedDir", "cannot change once a stage has started")
	for _, status := range begun {
		const why = "stage %s cannot %s, since it has started or ended; let the Pipeline end or stop it, and then retry it with the change"
		i := slices.IndexFunc(now.Stages, func(stage Stage) bool { return stage.Name == status.Name })
		c.require(i >= 0, "spec.stages", why, status.Name, "be removed")
		c.require(i < 0 || now.Stages[i].Equal(was.Stage(status.Name)), item("spec.stages", i), why, status.Name, "change")
	}
	return c.all
}

// Equal reports whether two stages say the same. Both must have their defaults set.
func (s *Stage) Equal(other *Stage) bool { return sameJSON(s, other) }
