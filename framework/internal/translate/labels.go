package translate

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// The keys of a task's metadata.
const (
	// MetadataUID has the Framework's UID. A Fence has none.
	MetadataUID = "substorm.uid"
	// MetadataOrigin is copied from the annotation of the same name. With it, whatever
	// has made the Framework can make it again after its store has forgotten it.
	MetadataOrigin = "substorm.origin"
	// MetadataFiring has the Framework's Inherited.Firing, if it has one.
	MetadataFiring = "substorm.firing"

	metadataFramework = "substorm.framework"
	metadataAttempt   = "substorm.attempt"
	metadataTaskRole  = "substorm.taskRole"
	metadataIndices   = "substorm.indices"
	// metadataSpec has the TaskVersion, as GENERATION/DIGEST. The first release's jobs lack it.
	metadataSpec = "substorm.spec"
)

// Labels returns a job's metadata. They come back with every task in every poll, so there are few.
func Labels(f *spec.Framework, l record.Launch) map[string]string {
	labels := map[string]string{
		MetadataUID:       f.Metadata.UID,
		metadataFramework: f.Key(),
		metadataAttempt:   strconv.Itoa(l.FrameworkAttempt),
		metadataTaskRole:  l.TaskRole,
		metadataIndices:   fmt.Sprintf("%d-%d", l.FirstIndex, l.FirstIndex+l.Count-1),
		metadataSpec:      fmt.Sprintf("%d/%s", l.TaskVersion.Generation, l.TaskVersion.Digest),
	}
	if origin := f.Metadata.Annotations[MetadataOrigin]; origin != "" {
		labels[MetadataOrigin] = origin
	}
	if firing := f.Metadata.Inherited.Firing; firing != "" {
		labels[MetadataFiring] = firing
	}
	return labels
}

// JobOf reads back what Labels and the job's name say. It returns false for a task that Substorm did not launch.
// The result shares no memory with t, which may hold on to a whole reply.
func JobOf(t *realis.TaskState) (job record.Found, ok bool) {
	number, named := record.JobNumber(t.Job.Name)
	attempt, attemptErr := strconv.Atoi(t.Label(metadataAttempt))
	from, to, _ := strings.Cut(t.Label(metadataIndices), "-")
	first, firstErr := strconv.Atoi(from)
	last, lastErr := strconv.Atoi(to)
	if !named || attemptErr != nil || firstErr != nil || lastErr != nil || last < first {
		return job, false
	}
	return record.Found{Number: number, Launch: record.Launch{
		Name: strings.Clone(t.Job.Name), FrameworkAttempt: attempt, TaskRole: strings.Clone(t.Label(metadataTaskRole)),
		FirstIndex: first, Count: last - first + 1, TaskVersion: taskVersionOf(t),
	}}, true
}

// taskVersionOf returns the zero value for a task that has no such label.
func taskVersionOf(t *realis.TaskState) spec.TaskVersion {
	digits, digest, _ := strings.Cut(t.Label(metadataSpec), "/")
	generation, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return spec.TaskVersion{}
	}
	return spec.TaskVersion{Generation: generation, Digest: strings.Clone(digest)}
}
