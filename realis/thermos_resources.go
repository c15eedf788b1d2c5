package realis

import (
	"cmp"
	"encoding/json"
	"math"

	"github.com/substorm-dev/substorm/thermos"
)

// A Thermos document repeats the task's resources, and Thermos enforces its own figure for the disk.
// TaskConfig.Resources is the source of both, and this file keeps the document's in step with it.

const mebibyte = 1 << 20

// adopt returns the task's resources with those that a new document brings: each that
// the task lacks, and each that was changed from the task's present document, if it has one.
func (own Resources) adopt(doc thermos.Resources, present *thermos.Resources) Resources {
	if doc == (thermos.Resources{}) {
		return own
	}
	if present == nil {
		own.GPU = cmp.Or(own.GPU, int64(doc.GPU))
		present = &doc
	}
	if doc.GPU != present.GPU {
		own.GPU = int64(doc.GPU)
	}
	own.CPU = settle(own.CPU, doc.CPU, doc.CPU != present.CPU)
	own.RAMMB = settle(own.RAMMB, divideUp(doc.RAM, mebibyte), doc.RAM != present.RAM)
	own.DiskMB = settle(own.DiskMB, divideUp(doc.Disk, mebibyte), doc.Disk != present.Disk)
	return own
}

func settle[N int64 | float64](own, doc N, changed bool) N {
	if changed {
		return cmp.Or(doc, own)
	}
	return cmp.Or(own, doc)
}

func (own Resources) countableInBytes() bool {
	return max(own.RAMMB, own.DiskMB) <= math.MaxInt64/mebibyte
}

// inDocument returns the resources as a document has them. A size that rounds up to the task's keeps its bytes.
func (own Resources) inDocument(doc thermos.Resources) thermos.Resources {
	doc.CPU, doc.GPU = own.CPU, int(own.GPU)
	if divideUp(doc.RAM, mebibyte) != own.RAMMB {
		doc.RAM = own.RAMMB * mebibyte
	}
	if divideUp(doc.Disk, mebibyte) != own.DiskMB {
		doc.Disk = own.DiskMB * mebibyte
	}
	return doc
}

// documentResources returns those in the task's executor data, or nil. It is much cheaper than decoding the document.
func (t TaskConfig) documentResources() *thermos.Resources {
	var doc struct {
		Task struct{ Resources *thermos.Resources }
	}
	if json.Unmarshal([]byte(t.Executor.Data), &doc) != nil {
		return nil
	}
	return doc.Task.Resources
}

// executorData returns the data to send. A document that package thermos wrote follows a later change
// of the task's resources. Another program's stays as it is, or sending it back would count as a change.
func (t TaskConfig) executorData() string {
	data, present := t.Executor.Data, t.documentResources()
	if present == nil || !t.Resources.countableInBytes() || t.Resources.inDocument(*present) == *present {
		return data
	}
	e, err := thermos.Decode(data)
	if err != nil {
		return data
	}
	if again, err := e.Encode(); err != nil || again != data {
		return data
	}
	e.Task.Resources = t.Resources.inDocument(*present)
	updated, err := e.Encode()
	if err != nil {
		return data // The scheduler refuses such resources too.
	}
	return updated
}
