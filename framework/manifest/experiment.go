package manifest

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/manifest/internal/pod"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

const (
	katibVersion  = "kubeflow.org/v1beta1"
	templatePath  = "spec.trialTemplate"
	trialSpecPath = templatePath + ".trialSpec"
	collectorPath = "spec.metricsCollectorSpec"
)

var experimentDecoder = yamldoc.Decoder{
	Skip: map[reflect.Type][]string{
		reflect.TypeFor[spec.Experiment]():     {"status"},
		reflect.TypeFor[spec.Metadata]():       pod.MetadataKeys,
		reflect.TypeFor[spec.ExperimentSpec](): {"nasConfig"},
		reflect.TypeFor[spec.TrialTemplate]():  {"trialSpec", "configMap", "retain", "successCondition", "failureCondition"},
		reflect.TypeFor[spec.Collector]():      {"customCollector"},
		reflect.TypeFor[spec.MetricsSource]():  {"httpGet"},
	},
	Hints: map[reflect.Type]map[string]string{
		reflect.TypeFor[spec.ExperimentSpec](): {
			"aurora": inTrial, "queue": inTrial, "priority": inTrial, "taskRoles": inTrial, "runPolicy": inTrial, "retryPolicy": inTrial,
			"metrics": `did you mean "metricsCollectorSpec"?`,
		},
	},
}

const inTrial = "it belongs to each trial, so write it in trialTemplate.trialSpec.spec"

func (r *reader) experiment(d *Document, apiVersion string) error {
	switch {
	case r.trial != nil:
		return d.errorf("kind", "a trial cannot be an Experiment")
	case apiVersion == katibAlpha3:
		root, err := upgradeKatib(d)
		if err != nil {
			return err
		}
		d.root = root
	case apiVersion != spec.APIVersion && apiVersion != katibVersion:
		return d.errorf("apiVersion", "must be %s, %s or %s for an Experiment, not %s", spec.APIVersion, katibVersion, katibAlpha3, yamldoc.Quote(apiVersion))
	}
	e := &spec.Experiment{}
	root := d.root.Without(func(key string) bool { return strings.HasPrefix(key, "x-") })
	if err := yamldoc.Decode(experimentDecoder, root, "", e); err != nil {
		return err
	}
	e.APIVersion, e.Metadata = spec.APIVersion, submittedMetadata(d, e.Metadata)
	if err := checkKatibFields(d); err != nil {
		return err
	}
	t := &e.Spec.TrialTemplate
	// A printed Experiment lists the files that its trialSpec names. They are captured anew.
	if i := slices.IndexFunc(t.Files, func(f spec.File) bool { return f.SHA256 == "" }); i >= 0 {
		return d.errorf(yamldoc.Index(templatePath+".files", i), "belongs in the files of a task in trialSpec")
	}
	template := d.root.Get(trialSpecPath)
	switch {
	case template == nil:
		return d.errorf(trialSpecPath, "is missing; it is the Framework, Job or training job that each trial runs")
	case template.Kind != yamldoc.Map:
		return d.errorf(trialSpecPath, "must be a map with apiVersion, kind and spec")
	}
	t.Files, t.TrialSpec = nil, template.JSON()
	r.keepOptions(d, e)
	if err := r.keepOverrides(d, t); err != nil {
		return err
	}
	if err := r.keepStorage(d, &t.Defaults); err != nil {
		return err
	}
	e.SetDefaults()
	if err := fieldErrors(e.Faults()); err != nil {
		return err
	}
	d.Experiment = e
	if err := r.checkTrials(d, template); err != nil {
		return err
	}
	slices.SortStableFunc(d.Warnings, func(a, b Warning) int { return a.Line - b.Line })
	return nil
}

// keepOptions puts into the Experiment what its trials will need of the options, but for the files.
func (r *reader) keepOptions(d *Document, e *spec.Experiment) {
	if e.Metadata.Namespace == "" && r.opts.Namespace != "" {
		e.Metadata.Namespace, d.origins["metadata.namespace"] = r.opts.Namespace, origin{path: "metadata.namespace", option: true}
	}
	kept := &e.Spec.TrialTemplate.Defaults
	kept.Aurora.Role = cmp.Or(kept.Aurora.Role, r.opts.Aurora.Role)
	kept.Aurora.Environment = cmp.Or(kept.Aurora.Environment, r.opts.Aurora.Environment)
	kept.Aurora.ContainerRuntime = cmp.Or(kept.Aurora.ContainerRuntime, r.opts.Aurora.ContainerRuntime)
	kept.Aurora.Tier = cmp.Or(kept.Aurora.Tier, r.opts.Aurora.Tier)
	kept.Queue = cmp.Or(kept.Queue, r.opts.Queue)
	kept.IgnoreImages = kept.IgnoreImages || r.opts.IgnoreImages
	if len(r.opts.Env) > 0 {
		env := maps.Clone(r.opts.Env)
		for name := range env {
			if _, written := kept.Env[name]; !written {
				path := templatePath + ".defaults.env." + name
				d.origins[path] = origin{path: path, option: true}
			}
		}
		maps.Copy(env, kept.Env)
		kept.Env = env
	}
}

// checkKatibFields deals with the fields of Katib's that an Experiment does not keep.
func checkKatibFields(d *Document) error {
	for _, field := range [][2]string{
		{"spec.nasConfig", "there is no architecture search; describe the choices as parameters, and use bayesianoptimization"},
		{templatePath + ".configMap", "write the template in trialSpec"},
		{collectorPath + ".collector.customCollector", "the collectors are StdOut and File"},
		{collectorPath + ".source.httpGet", "the collectors are StdOut and File"},
	} {
		if !d.root.Get(field[0]).Empty() {
			d.complete = true // without this field, those that go with it would seem to be at fault
			return d.errorf(field[0], "is not supported: %s", field[1])
		}
	}

	const retainPath = templatePath + ".retain"
	retain := true
	if err := decodeField(d, retainPath, &retain); err != nil {
		return err
	}
	if !retain {
		d.warnf(retainPath, "is ignored: a finished trial holds no resources, and its record stays until the Experiment is deleted or its own ttlSecondsAfterFinished has passed")
	}
	return cmp.Or(checkCondition(d, "successCondition", "Complete", "Succeeded"), checkCondition(d, "failureCondition", "Failed"))
}

// checkCondition accepts the queries that are Katib's defaults, which ask for the job's own verdict.
func checkCondition(d *Document, field string, types ...string) error {
	path, query := templatePath+"."+field, ""
	if err := decodeField(d, path, &query); err != nil || query == "" {
		return err
	}
	for _, name := range types {
		if strings.Join(strings.Fields(query), "") == `status.conditions.#(type=="`+name+`")#|#(status=="True")#` {
			return nil
		}
	}
	return d.errorf(path, "is not supported, except for Katib's default: a trial succeeds or fails with its job; remove it, and use the job's own policies")
}

func decodeField[T any](d *Document, path string, into *T) error {
	return yamldoc.Decode(yamldoc.Decoder{}, d.root.Get(path), path, into)
}
