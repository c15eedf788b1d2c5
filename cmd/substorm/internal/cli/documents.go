package cli

import (
	"cmp"
	"os/user"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/manifest"
)

// specFlags are defaults for what specs do not say.
type specFlags struct {
	aurora     framework.Aurora
	queue      string
	files, env []string
	storage    storageFlags
	name       string
	set        []string
	// cache has each file read once, however many specs name it.
	cache manifest.FileCache
}

// readsSpecs gives a command the flags and the completion of one whose arguments are spec files.
func (a *app) readsSpecs(cmd *cobra.Command) *cobra.Command {
	d := &a.defaults
	addWithVariables(cmd.Flags(), func(f *pflag.FlagSet) {
		f.StringVar(&d.aurora.Role, "role", "", "the Aurora `role` of a spec that names none (default the current user, or the token's)")
		f.StringVar(&d.aurora.Environment, "environment", "", "the Aurora `environment` of a spec that names none (default \"devel\")")
		f.StringVar(&d.aurora.Tier, "tier", "", "the Aurora `tier` of a spec that names none")
		f.StringVar(&d.queue, "queue", "", "the `queue` of a spec that names none")
		f.StringArrayVar(&d.files, "file", nil, "a `path` to place in every task's sandbox; can be repeated")
		f.StringArrayVar(&d.env, "env", nil, "`NAME=VALUE` for every task, in place of the spec's own value; can be repeated")
		f.StringVar(&d.name, "name", "", "the `name` to use in place of the spec's own")
		f.StringArrayVar(&d.set, "set", nil, "`PATH=VALUE` changes a field of each document, as in 'spec.taskRoles[0].taskNumber=3'; can be repeated")
		d.storage.define(f)
	})
	a.agents.register(cmd)
	cmd.ValidArgsFunction = cobra.FixedCompletions([]string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt)
	return cmd
}

func (a *app) readOptions() (options manifest.Options, err error) {
	options = manifest.Options{Namespace: a.shared.namespace, Queue: a.defaults.queue, Aurora: a.defaults.aurora, IgnoreImages: a.agents.ignoreImages}
	options.Name, options.Set, options.FileCache = a.defaults.name, a.defaults.set, &a.defaults.cache
	options.Aurora.ContainerRuntime = framework.ContainerRuntime(a.shared.runtime.value)
	var leftOut framework.Omissions
	if options.Files, leftOut, err = framework.CaptureFiles(".", a.defaults.files...); err != nil {
		return options, usagef("--file: %w", err)
	}
	if len(leftOut) > 0 {
		a.warnf("--file leaves out %s; name one to take it", leftOut)
	}
	options.OverrideEnv = map[string]string{}
	for _, setting := range a.defaults.env {
		name, value, found := strings.Cut(setting, "=")
		if !found || name == "" {
			return options, usagef("--env is %q; it must be NAME=VALUE", setting)
		}
		options.OverrideEnv[name] = value
	}
	if err = a.defaults.storage.apply(&options); err == nil {
		err = a.addSiteDefaults(&options)
	}
	return options, err
}

// addSiteDefaults fills in what the flags leave out from where the work is submitted: a server, or this machine.
func (a *app) addSiteDefaults(options *manifest.Options) error {
	if a.server == nil {
		if current, err := user.Current(); err == nil {
			options.Aurora.Role = cmp.Or(options.Aurora.Role, current.Username)
		}
		return nil
	}
	info, err := a.server.info()
	site := info.Site
	options.Aurora.Role = cmp.Or(options.Aurora.Role, info.Aurora.Role)
	options.Queue, options.IgnoreImages = cmp.Or(options.Queue, site.Queue), options.IgnoreImages || site.IgnoreImages
	options.VolumeRoot, options.SecretRoot = cmp.Or(options.VolumeRoot, site.VolumeRoot), cmp.Or(options.SecretRoot, site.SecretRoot)
	options.Namespace = cmp.Or(options.Namespace, site.Namespace)
	for name, dir := range site.Volumes {
		options.Volumes[name] = cmp.Or(options.Volumes[name], dir)
	}
	return err
}

// readDocuments returns the documents of a file, or of standard input for "-", if every one can be submitted.
func (a *app) readDocuments(cmd *cobra.Command, path string) ([]manifest.Document, error) {
	options, err := a.readOptions()
	if err != nil {
		return nil, err
	}
	var all []manifest.Document
	if path == "-" {
		all, err = manifest.Read(a.stdin, "<stdin>", options)
	} else {
		all, err = manifest.ReadFile(path, options)
	}
	if err != nil {
		return nil, err
	}
	if err := refuseOverruled(cmd, all, options); err != nil {
		return nil, err
	}
	return all, manifest.Join(checkEach(all, validateAsStored), a.checkExperiments(all))
}

// storedUID lets a file that a spec names only by its sum pass validation. Reading it has drawn
// a warning, and only the store can say whether it has the content.
const storedUID = "stored"

func validateAsStored(f *framework.Framework) error {
	stored := *f
	stored.Metadata.UID = storedUID
	return framework.Validate(&stored)
}

// leavesOf returns, in order, the documents that are Frameworks or Experiments, those within templates too.
func leavesOf(documents ...manifest.Document) (leaves []manifest.Document) {
	for _, d := range documents {
		if len(d.Templates) == 0 {
			leaves = append(leaves, d)
		}
		leaves = append(leaves, leavesOf(d.Templates...)...)
	}
	return leaves
}

// frameworksOf returns the Frameworks of a document, with sample trials for those of an Experiment.
func frameworksOf(d manifest.Document) (frameworks []*framework.Framework) {
	for _, leaf := range leavesOf(d) {
		if leaf.Framework != nil {
			frameworks = append(frameworks, leaf.Framework)
		}
		frameworks = append(frameworks, leaf.Samples...)
	}
	return frameworks
}

// checkEach returns, with their places in the file, the faults that check finds in each Framework, or in an Experiment's sample trials.
func checkEach(documents []manifest.Document, check func(*framework.Framework) error) error {
	var faults []error
	for _, d := range leavesOf(documents...) {
		for _, f := range frameworksOf(d) {
			if err := check(f); err != nil {
				faults = append(faults, d.Locate(err))
				break
			}
		}
	}
	return manifest.Join(faults...)
}

// checkExperiments has a Runner check their algorithms and settings. It needs no state.
func (a *app) checkExperiments(documents []manifest.Document) error {
	var scratch state
	if err := a.connect(&scratch, framework.Config{}); err != nil {
		return err
	}
	var faults []error
	for _, d := range leavesOf(documents...) {
		if d.Experiment == nil {
			continue
		}
		stored := *d.Experiment
		stored.Metadata.UID = storedUID
		faults = append(faults, d.Locate(scratch.experiments.Validate(&stored)))
	}
	return manifest.Join(faults...)
}

// checkAllFit refuses the first document that the embedded scheduler could never run.
func (a *app) checkAllFit(documents []manifest.Document) error {
	return checkEach(documents, func(f *framework.Framework) error { return checkFit(f, a.agents.config()) })
}

// clusterFitting returns the chosen cluster. It refuses agents of impossible sizes, and documents that do not fit those which the command line describes.
func (a *app) clusterFitting(cmd *cobra.Command, documents []manifest.Document) (cluster, error) {
	c, err := a.chosenCluster()
	if err != nil {
		return c, err
	}
	if err := a.checkAgentFlags(cmd, c); err != nil || sizeFlagGiven(cmd) == "" {
		return c, err
	}
	return c, a.checkAllFit(documents)
}
