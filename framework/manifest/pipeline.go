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

const inStage = "it belongs to each stage, so write it in the stage's template.spec"

var pipelineDecoder = yamldoc.Decoder{
	Skip: map[reflect.Type][]string{
		reflect.TypeFor[spec.Pipeline](): {"status"},
		reflect.TypeFor[spec.Metadata](): pod.MetadataKeys,
		reflect.TypeFor[spec.Stage]():    {"template"},
	},
	Hints: map[reflect.Type]map[string]string{
		reflect.TypeFor[spec.PipelineSpec](): {
			"aurora": inStage, "queue": inStage, "priority": inStage, "taskRoles": inStage, "runPolicy": inStage, "retryPolicy": inStage,
			"steps": `did you mean "stages"?`, "tasks": `did you mean "stages"?`,
		},
		reflect.TypeFor[spec.Stage](): {
			"spec": "write it in template, with apiVersion and kind", "always": `write "when: Always"`,
			"needs": `did you mean "dependsOn"?`, "dependencies": `did you mean "dependsOn"?`, "runAfter": `did you mean "dependsOn"?`,
		},
	},
}

func (r *reader) pipeline(d *Document, apiVersion string) error {
	switch {
	case r.trial != nil:
		return d.errorf("kind", "a trial cannot be a Pipeline")
	case apiVersion != spec.APIVersion:
		return d.errorf("apiVersion", "must be %s for a Pipeline, not %s", spec.APIVersion, yamldoc.Quote(apiVersion))
	}
	p := &spec.Pipeline{}
	root := d.root.Without(func(key string) bool { return strings.HasPrefix(key, "x-") })
	if err := yamldoc.Decode(pipelineDecoder, root, "", p); err != nil {
		return err
	}
	p.Metadata = submittedMetadata(d, p.Metadata)
	p.Metadata.Namespace = cmp.Or(p.Metadata.Namespace, r.opts.Namespace, spec.DefaultNamespace)
	// The graph comes first: a fault in the name is the Pipeline's own, and too many stages are refused before any is read.
	if err := p.ValidateGraph(); err != nil {
		return err
	}
	var faults []error
	for i := range p.Spec.Stages {
		stage := &p.Spec.Stages[i]
		late := slices.Sorted(maps.Keys(stage.EnvFromBest))
		for _, name := range late {
			if _, given := r.opts.OverrideEnv[name]; given {
				return d.errorf(yamldoc.Index("spec.stages", i)+".envFromBest."+name, "gives %s a best parameter, so no other value can be given to it", name)
			}
		}
		if stage.When == spec.WhenAlways {
			late = append(late, spec.EnvFailedStages, spec.EnvSkippedStages)
		}
		var err error
		stage.Template, err = r.readTemplate(d, yamldoc.Index("spec.stages", i)+".template", p.Metadata.Namespace, late...)
		if faults = append(faults, err); r.expanded > yamldoc.MaxText {
			break
		}
	}
	if err := Join(faults...); err != nil {
		return err
	}
	d.noteIgnored()
	p.SetDefaults()
	d.Pipeline = p
	return p.Validate()
}
