package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/realis"
)

func (a *app) validateCommand() *cobra.Command {
	return a.readsSpecs(&cobra.Command{
		Use: "validate FILE...", Short: "Check spec files and queue files without running or connecting",
		Long: `Check spec files, and the queue files of 'serve --queues', without running or
connecting. Each of a file's faults gets a line. A server is only asked how it reads specs.

What the embedded scheduler could never run is a warning when no cluster is named,
and an error with --cluster embedded, --agents, --cpus, --memory or --gpus.`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			c, err := a.chosenCluster()
			if err != nil {
				return err
			}
			if err := a.checkAgentFlags(cmd, c); err != nil {
				return err
			}
			if sizeFlagGiven(cmd) != "" {
				c.name = embeddedCluster
			}
			var verdict error
			for _, path := range paths {
				if err := a.validate(cmd, path, c); err != nil {
					verdict = silentExit(a.report(err))
				}
			}
			return verdict
		},
	})
}

func (a *app) validate(cmd *cobra.Command, path string, c cluster) error {
	// Standard input can be read only once, and may turn out to hold queues.
	var input bytes.Buffer
	if path == "-" {
		a.stdin = io.TeeReader(a.stdin, &input)
	}
	documents, err := a.readDocuments(cmd, path)
	switch {
	case errors.Is(err, manifest.ErrQueueFile):
		return a.validateQueues(path, &input)
	case err != nil:
		return err
	}
	misfit := a.checkAllFit(documents)
	if misfit != nil && c.name == embeddedCluster {
		return misfit
	}
	a.showRemarks(documents)
	a.showDefaults(documents)
	if misfit != nil && !c.isRemote() && a.server == nil {
		a.warnf("%v", misfit)
	}
	for _, d := range documents {
		if err := a.showValid(d); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) validateQueues(path string, input io.Reader) error {
	var f queueFile
	if path == "-" {
		path = "<stdin>"
		f.config, f.warnings, f.err = manifest.ReadQueues(input, path)
	} else {
		f = readQueueFile(path)
	}
	if f.err != nil {
		return f.err
	}
	for _, line := range withoutRepeats(f.warnings) {
		a.warnf("%s", line)
	}
	if a.shared.json() {
		return printJSON(a.stdout, f.config)
	}
	a.sayf("%s: the queue file is valid: %s", path, count(queuesUnder(f.config.Root), "queue"))
	return nil
}

// queuesUnder counts a queue and its descendants.
func queuesUnder(q queue.Queue) int {
	n := 1
	for _, child := range q.Queues {
		n += queuesUnder(child)
	}
	return n
}

func (a *app) showValid(d manifest.Document) error {
	o := d.Object()
	if a.shared.json() {
		return printJSON(a.stdout, o)
	}
	a.sayf("%s: %s is valid: %s", d.File, a.nameIn(*o.Meta()), faceOf(o).size(&d))
	return nil
}

func wantedTasks(f *framework.Framework) (n int) {
	for i := range f.Spec.TaskRoles {
		n += f.Spec.TaskRoles[i].Tasks()
	}
	return n
}

// renderedJob shows a job's executor data as the JSON that it is, rather than as one long string.
type renderedJob struct {
	realis.Job
	Thermos json.RawMessage `json:"thermos"`
}

func (a *app) renderCommand() *cobra.Command {
	return a.readsSpecs(&cobra.Command{
		Use: "render FILE", Short: "Print the Aurora jobs and Thermos JSON of a spec",
		Long: `Print, as one JSON list, the Aurora jobs of each Framework's first attempt. A job's
executor data is under "thermos". The same spec always gives the same bytes, with
stand-ins for the Framework's UID and the controller's address. Of an Experiment,
it prints one sample trial, and of a Pipeline each stage, without what that is given
as it starts: its name, the shared directory and the variables.`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			documents, err := a.readDocuments(cmd, paths[0])
			if err != nil {
				return err
			}
			if _, err := a.clusterFitting(cmd, documents); err != nil {
				return err
			}
			a.showRemarks(documents)
			rendered := []renderedJob{}
			for _, d := range leavesOf(documents...) {
				jobs, err := framework.Render(frameworksOf(d)[0])
				if err != nil {
					return d.Locate(err)
				}
				for _, job := range jobs {
					data := job.Task.Executor.Data
					job.Task.Executor.Data = ""
					rendered = append(rendered, renderedJob{job, json.RawMessage(data)})
				}
			}
			return printList(a.stdout, rendered)
		},
	})
}
