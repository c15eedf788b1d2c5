package manifest

import (
	"maps"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// kind is a type of document and the way to read it.
type kind struct {
	apiVersion, name string
	read             func(*reader, *Document) error
}

// kinds are those that become a Framework.
var kinds = []kind{
	{spec.APIVersion, spec.KindFramework, (*reader).native},
	{frameworkControllerVersion, spec.KindFramework, (*reader).frameworkController},
	{kubeflowVersion, "TFJob", (*reader).tfJob},
	{kubeflowVersion, "PyTorchJob", (*reader).pyTorchJob},
	{kubeflowVersion, "MPIJob", (*reader).mpiJob},
	{mpiOperatorVersion, "MPIJob", (*reader).mpiOperatorJob},
	{kubeflowVersion, "XGBoostJob", (*reader).xgboostJob},
	{kubeflowVersion, "MXJob", (*reader).mxJob},
	{kubeflowVersion, "JAXJob", (*reader).jaxJob},
	{kubeflowVersion, "PaddleJob", (*reader).paddleJob},

	{kubeflowBeta2, "TFJob", (*reader).tfJob},
	{kubeflowBeta1, "TFJob", (*reader).tfJob},
	{kubeflowAlpha2, "TFJob", (*reader).tfJob},
	{kubeflowBeta2, "PyTorchJob", (*reader).pyTorchJob},
	{kubeflowBeta1, "PyTorchJob", (*reader).pyTorchJob},
	{kubeflowAlpha2, "PyTorchJob", (*reader).pyTorchJob},
	{kubeflowAlpha2, "MPIJob", (*reader).mpiAlpha2Job},
	{kubeflowAlpha1, "MPIJob", (*reader).mpiAlpha1Job},
	{"xgboostjob.kubeflow.org/v1", "XGBoostJob", (*reader).xgboostJob},
	{"xgboostjob.kubeflow.org/v1alpha1", "XGBoostJob", (*reader).xgboostJob},
	{kubeflowBeta1, "MXJob", (*reader).mxJob},

	{"batch/v1", "Job", (*reader).batchJob},
}

func (r *reader) document(d *Document) error {
	if d.root.Kind != yamldoc.Map {
		return d.errorf("", "a document must be a map with apiVersion, kind, metadata and spec")
	}
	apiVersion, err := typeField(d, "apiVersion", spec.APIVersion)
	if err != nil {
		return err
	}
	name, err := typeField(d, "kind", spec.KindFramework)
	if err != nil {
		return err
	}
	if why := skippedKinds[name]; apiVersion == "v1" && why != "" && r.trial == nil {
		d.warnf("kind", "%s", why)
		return nil
	}
	if onlyConfigures(d.root) && r.trial == nil {
		return nil
	}
	if name == spec.KindPipeline {
		return r.pipeline(d, apiVersion)
	}
	if name == spec.KindExperiment {
		return r.experiment(d, apiVersion)
	}
	if name == spec.KindSchedule || name == cronJobKind {
		return r.schedule(d, apiVersion, name)
	}
	var names, versions []string
	for _, k := range kinds {
		if k.name == name && k.apiVersion == apiVersion {
			return k.read(r, d)
		}
		if k.name == name {
			versions = append(versions, k.apiVersion)
		}
		if !slices.Contains(names, k.name) {
			names = append(names, k.name)
		}
	}
	if r.trial == nil {
		names = append(names, spec.KindExperiment, spec.KindPipeline, spec.KindSchedule, cronJobKind)
	}
	if skippedKinds[name] != "" && r.trial == nil {
		versions = []string{"v1"}
	}
	if len(versions) > 0 {
		return d.errorf("apiVersion", "must be %s for a %s, not %s", strings.Join(versions, " or "), name, yamldoc.Quote(apiVersion))
	}
	if instead := runningKinds[name]; instead != "" {
		return d.errorf("kind", "%s would run something, and is not supported; take it out of the file, or write it as %s", name, instead)
	}
	// A name that only contains one of ours, such as ChainerJob, is a kind of its own.
	near := yamldoc.Nearest(name, slices.Concat(names, slices.Sorted(maps.Keys(skippedKinds))))
	if near != "" && near != name && len(name) < len(near)+3 {
		return d.errorf("kind", "%s is not supported; did you mean %q?", yamldoc.Quote(name), near)
	}
	return d.errorf("kind", "%s is not supported; the kinds that can be run are: %s", yamldoc.Quote(name), strings.Join(names, ", "))
}

// typeField reads apiVersion or kind.
func typeField(d *Document, key, example string) (string, error) {
	var value string
	if err := yamldoc.Decode(yamldoc.Decoder{}, d.root.Get(key), key, &value); err != nil || value != "" {
		return value, err
	}
	for _, entry := range d.root.Entries {
		if entry.Key != key && yamldoc.Nearest(entry.Key, []string{key}) != "" {
			return "", d.errorf(entry.Key, "unknown field; did you mean %q?", key)
		}
	}
	return "", d.errorf(key, "is missing; a native spec has %q", key+": "+example)
}
