package realis_test

import (
	"testing"

	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/thermos"
)

func TestEachResourceHasOneSource(t *testing.T) {
	small, large := realis.Resources{CPU: 1, RAMMB: 64, DiskMB: 32}, realis.Resources{CPU: 2, RAMMB: 128, DiskMB: 512, GPU: 1}
	inBytes := func(r realis.Resources) thermos.Resources {
		return thermos.Resources{CPU: r.CPU, RAM: r.RAMMB << 20, Disk: r.DiskMB << 20, GPU: int(r.GPU)}
	}
	document := func(r thermos.Resources) thermos.Executor {
		return thermos.Executor{Task: thermos.Task{Resources: r, Processes: []thermos.Process{{Name: "main", Cmdline: "true"}}}}
	}
	type task = realis.TaskConfig
	for name, change := range map[string]func(task, realis.Resources) task{
		"the task's, and nothing more": func(t task, to realis.Resources) task {
			t.Resources = to
			return t
		},
		"the task's, and then its document again": func(t task, to realis.Resources) task {
			t.Resources = to
			return must(t.WithThermos(must(t.Thermos())))
		},
		"the task's, after its document was read": func(t task, to realis.Resources) task {
			e := must(t.Thermos())
			t.Resources = to
			return must(t.WithThermos(e))
		},
		"the document's": func(t task, to realis.Resources) task {
			return must(t.WithThermos(document(inBytes(to))))
		},
		"some of each": func(t task, to realis.Resources) task {
			e := must(t.Thermos())
			t.Resources.CPU, t.Resources.GPU = to.CPU, to.GPU
			e.Task.Resources.RAM, e.Task.Resources.Disk = to.RAMMB<<20, to.DiskMB<<20
			return must(t.WithThermos(e))
		},
		"a new task with some of each": func(_ task, to realis.Resources) task {
			own := realis.Resources{CPU: to.CPU, DiskMB: to.DiskMB}
			return must(task{Resources: own}.WithThermos(document(thermos.Resources{RAM: to.RAMMB << 20, Disk: 1, GPU: int(to.GPU)})))
		},
	} {
		for from, to := range map[realis.Resources]realis.Resources{small: large, large: small} {
			job := testJob()
			job.Task = change(must(task{Resources: from}.WithThermos(document(thermos.Resources{}))), to)
			sent := realis.TaskConfigFromThrift(must(job.Thrift()).TaskConfig)
			enforced := must(thermos.Decode(sent.Executor.Data)).Task.Resources
			if sent.Resources != to || enforced != inBytes(to) || must(job.Task.Thermos()).Task.Resources != enforced {
				t.Errorf("changing %s to %+v sends %+v, and %+v in the document", name, to, sent.Resources, enforced)
			}
		}
	}
}

func TestAnotherProgramsDocumentIsSentAsItIs(t *testing.T) {
	job := testJob()
	job.Task.Executor.Data = `{"task": {"resources": {"cpu": 3, "ram": 1, "disk": 1}, "processes": [{"name": "a", "cmdline": "true"}]}}`
	if sent := must(job.Thrift()).TaskConfig.ExecutorConfig.GetData(); sent != job.Task.Executor.Data {
		t.Errorf("sent %s", sent)
	}
}
