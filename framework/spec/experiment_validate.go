package spec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/internal/lazy"
)

const maxParallelTrials, maxInitialTrials = 10_000, 1000

var (
	// The length is Katib's, and leaves room for a trial's suffix.
	experimentName = nameRule{dottedName.pattern, 40, "at most 40 letters, digits, dots and hyphens, and start with a letter or digit"}
	trialReference = lazy.Regexp(`^\$\{trialSpec\.(?:Name|Namespace|Kind|APIVersion|(?:Labels|Annotations)\[.+\])\}$`)
)

// Validate returns the first thing wrong with the Experiment as a *FieldError, or nil. Fields that have a default
// may be unset. The algorithms' names and settings, the InitialTrials' values, and what is inside the TrialSpec, are for their users to check.
func (e *Experiment) Validate() error { return firstOf(e.Faults()) }

// Faults returns the things of which Validate gives the first, up to a hundred.
func (e *Experiment) Faults() []*FieldError {
	var c checker
	c.require(e.APIVersion == "" || e.APIVersion == APIVersion, "apiVersion", "must be %s, not %q", APIVersion, e.APIVersion)
	c.require(e.Kind == "" || e.Kind == KindExperiment, "kind", "must be %s, not %q", KindExperiment, e.Kind)
	c.objectName(&e.Metadata, experimentName)
	c.request(&e.Metadata)
	c.name("metadata.namespace", cmp.Or(e.Metadata.Namespace, DefaultNamespace), objectName)

	s := &e.Spec
	c.objective("spec.objective", &s.Objective)
	c.algorithm("spec.algorithm", &s.Algorithm)
	if s.EarlyStopping != nil {
		c.algorithm("spec.earlyStopping", s.EarlyStopping)
	}
	c.parameters("spec.parameters", s.Parameters)
	c.require(len(s.InitialTrials) <= maxInitialTrials, "spec.initialTrials", "has %d trials; the limit is %d", len(s.InitialTrials), maxInitialTrials)
	c.between("spec.parallelTrialCount", s.ParallelTrialCount, 1, maxParallelTrials)
	c.between("spec.maxTrialCount", s.MaxTrialCount, 1, math.MaxInt32)
	c.between("spec.maxFailedTrialCount", s.MaxFailedTrialCount, 0, math.MaxInt32)
	c.require(slices.Contains([]ResumePolicy{"", ResumeNever, ResumeLongRunning, ResumeFromVolume}, s.ResumePolicy),
		"spec.resumePolicy", "must be Never, LongRunning or FromVolume, not %q", s.ResumePolicy)
	c.require(s.ExecutionType == "" || slices.Contains(executionOrder, s.ExecutionType),
		"spec.executionType", "must be Create, Start or Stop, not %q", s.ExecutionType)
	c.trialTemplate("spec.trialTemplate", &s.TrialTemplate, s.Parameters)
	c.collectorSpec("spec.metricsCollectorSpec", &s.MetricsCollectorSpec)
	if len(s.TrialTemplate.TrialSpec) == 0 {
		const inGo = "needs a trialSpec; a function that makes trials sets their spec.metrics itself"
		c.require(reflect.ValueOf(s.MetricsCollectorSpec).IsZero(), "spec.metricsCollectorSpec", inGo)
		c.require(s.TrialTemplate.PrimaryContainerName == "", "spec.trialTemplate.primaryContainerName", inGo)
		c.require(len(s.TrialTemplate.PrimaryPodLabels) == 0, "spec.trialTemplate.primaryPodLabels", inGo)
	}
	return c.all
}

// uniqueName checks a name that may be any text, but may be given only once.
func (c *checker) uniqueName(at, name string, seen map[string]bool) {
	c.require(strings.TrimSpace(name) != "", at, "is missing")
	c.text(at, name)
	c.require(!seen[name], at, "%q is given twice", name)
	seen[name] = true
}

func (c *checker) objective(at string, o *Objective) {
	c.require(o.Type != "", at+".type", "is missing; write minimize or maximize")
	c.require(o.Type == Minimize || o.Type == Maximize, at+".type", "must be minimize or maximize, not %q", o.Type)
	goal := valueOr(o.Goal, 0)
	c.require(!math.IsNaN(goal) && !math.IsInf(goal, 0), at+".goal", "must be a finite number, not %v", goal)
	metrics, chosen := map[string]bool{}, map[string]bool{}
	c.uniqueName(at+".objectiveMetricName", o.ObjectiveMetricName, metrics)
	for i, name := range o.AdditionalMetricNames {
		c.uniqueName(item(at+".additionalMetricNames", i), name, metrics)
	}
	for i, s := range o.MetricStrategies {
		field := item(at+".metricStrategies", i)
		c.uniqueName(field+".name", s.Name, chosen)
		c.require(metrics[s.Name], field+".name", "%q is neither the objectiveMetricName nor one of the additionalMetricNames", s.Name)
		c.require(s.Value == StrategyMin || s.Value == StrategyMax || s.Value == StrategyLatest, field+".value", "must be min, max or latest, not %q", s.Value)
	}
}

func (c *checker) algorithm(at string, a *Algorithm) {
	c.require(a.AlgorithmName != "", at+".algorithmName", "is missing")
	c.text(at+".algorithmName", a.AlgorithmName)
	seen := map[string]bool{}
	for i, setting := range a.AlgorithmSettings {
		c.uniqueName(item(at+".algorithmSettings", i)+".name", setting.Name, seen)
		c.text(item(at+".algorithmSettings", i)+".value", setting.Value)
	}
}

func (c *checker) trialTemplate(at string, t *TrialTemplate, parameters []Parameter) {
	c.require(len(t.TrialSpec) == 0 || json.Valid(t.TrialSpec) && bytes.TrimSpace(t.TrialSpec)[0] == '{', at+".trialSpec", "must be a JSON object")
	names, referenced := map[string]bool{}, map[string]bool{}
	for i, p := range t.TrialParameters {
		field := item(at+".trialParameters", i)
		c.uniqueName(field+".name", p.Name, names)
		c.require(!strings.ContainsAny(p.Name, "{}"), field+".name", "%q must hold no braces", p.Name)
		c.require(p.Reference != "", field+".reference", "is missing")
		c.require(trialReference().MatchString(p.Reference) || slices.ContainsFunc(parameters, func(q Parameter) bool { return q.Name == p.Reference }),
			field+".reference", "%q is neither one of spec.parameters nor ${trialSpec.X}, where X is Name, Namespace, Kind, APIVersion, Labels[key] or Annotations[key]", p.Reference)
		referenced[p.Reference] = true
	}
	for i, p := range parameters {
		c.require(len(t.TrialParameters) == 0 || referenced[p.Name], item("spec.parameters", i)+".name",
			"%q is the reference of none of the trialParameters, so it would change no trial", p.Name)
	}
	c.env(at+".defaults.env", t.Defaults.Env)
	// Different tasks may have different files under one path, so each is checked alone.
	for i, file := range t.Files {
		var one checker
		if one.files(at+".files", []File{file}); len(one.all) > 0 {
			c.require(false, item(at+".files", i), "%s", one.all[0].Message)
		}
	}
}

func (c *checker) collectorSpec(at string, m *MetricsCollectorSpec) {
	kind, file, filePath := cmp.Or(m.Collector.Kind, CollectorStdOut), m.Source.FileSystemPath, at+".source.fileSystemPath"
	c.require(kind == CollectorStdOut || kind == CollectorFile, at+".collector.kind",
		"%q is not supported; the collectors are StdOut and File, for which a trial writes lines such as loss=0.3", kind)
	c.require(kind == CollectorFile || file == FileSystemPath{}, filePath, "needs collector.kind: File")
	c.require(file.Kind == "" || file.Kind == "File", filePath+".kind", "must be File, not %q", file.Kind)
	c.require(file.Format == "" || file.Format == MetricsText || file.Format == MetricsJSON, filePath+".format", "must be TEXT or JSON, not %q", file.Format)
	c.text(filePath+".path", file.Path)
	c.require(file.Path == "" || !strings.HasSuffix(file.Path, "/") && isLocalPath(strings.TrimPrefix(path.Clean(file.Path), "/")),
		filePath+".path", "%q must name a file, by an absolute path or one within the sandbox", file.Path)
	for i, pattern := range m.Source.Filter.MetricsFormat {
		field := item(at+".source.filter.metricsFormat", i)
		c.require(file.Format != MetricsJSON, field, "cannot be combined with the JSON format")
		c.require(c.pattern(field, pattern) >= 2, field, "needs two groups in parentheses: the name, then the value")
	}
}

// ValidateUpdate returns, as a *FieldError, why e cannot go on from the trials of old, or nil. Only the three counts, the goal,
// the resume policy and the execution type can change, so that all trials stay comparable. A container runtime and the
// places of volumes and Secrets can be given where there were none. Both must have their defaults set.
func (e *Experiment) ValidateUpdate(old *Experiment) error { return firstOf(e.UpdateFaults(old)) }

// UpdateFaults returns all the reasons of which ValidateUpdate gives the first.
func (e *Experiment) UpdateFaults(old *Experiment) []*FieldError {
	var c checker
	was, now := old.Spec, e.Spec
	finished := old.Status.State == ExperimentSucceeded || old.Status.State == ExperimentFailed
	c.require(!finished || now.ResumePolicy != ResumeNever, "spec.resumePolicy", "is Never, so the finished Experiment cannot go on")
	c.require(finished || slices.Index(executionOrder, was.ExecutionType) <= slices.Index(executionOrder, now.ExecutionType),
		"spec.executionType", "cannot go back from %s to %s until the Experiment has finished", was.ExecutionType, now.ExecutionType)
	fixed := func(at string, same bool) {
		c.require(same, at, "cannot change: only parallelTrialCount, maxTrialCount, maxFailedTrialCount and the goal can; for another search, use another name or delete this one")
	}
	was.Objective.Goal, now.Objective.Goal = nil, nil
	// One that has ended with no result may have done so for want of these, and is to start afresh with them.
	if !finished || old.Status.CurrentOptimalTrial != nil {
		was.TrialTemplate.Defaults.fillSite(now.TrialTemplate.Defaults)
	}
	fixed("spec.objective", sameJSON(was.Objective, now.Objective))
	fixed("spec.algorithm", sameJSON(was.Algorithm, now.Algorithm))
	fixed("spec.parameters", sameJSON(was.Parameters, now.Parameters))
	fixed("spec.initialTrials", len(was.InitialTrials)+len(now.InitialTrials) == 0 || sameJSON(was.InitialTrials, now.InitialTrials))
	fixed("spec.earlyStopping", sameJSON(was.EarlyStopping, now.EarlyStopping))
	fixed("spec.metricsCollectorSpec", sameJSON(was.MetricsCollectorSpec, now.MetricsCollectorSpec))
	fixed("spec.trialTemplate.files", sameJSON(TrialTemplate{Files: was.TrialTemplate.Files}, TrialTemplate{Files: now.TrialTemplate.Files}))
	fixed("spec.trialTemplate.defaults", sameJSON(was.TrialTemplate.Defaults, now.TrialTemplate.Defaults))
	fixed("spec.trialTemplate", sameJSON(was.TrialTemplate, now.TrialTemplate))
	return c.all
}

// sameJSON reports whether a and b are stored alike, whatever the order of the keys in raw JSON.
func sameJSON[T any](a, b T) bool {
	var trees [2]any
	for i, value := range []T{a, b} {
		data, err := json.Marshal(value)
		decoder := json.NewDecoder(bytes.NewReader(data))
		if decoder.UseNumber(); err != nil || decoder.Decode(&trees[i]) != nil {
			return false
		}
	}
	return reflect.DeepEqual(trees[0], trees[1])
}
