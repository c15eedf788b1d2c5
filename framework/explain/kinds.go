package explain

import "github.com/substorm-dev/substorm/framework/spec"

// teller explains what is particular to one object's kind. Its phase and its waits are asked for only while it is unfinished.
type teller interface {
	phase() Phase
	waits(Input) []Wait
	// failure is zero if nothing has failed.
	failure(Input) Failure
}

// tellerOf is the one place in this package that lists the kinds.
func tellerOf(object spec.Object) teller {
	switch o := object.(type) {
	case *spec.Framework:
		return frameworkTeller{o}
	case *spec.Experiment:
		return experimentTeller{o}
	case *spec.Pipeline:
		return pipelineTeller{o}
	case *spec.Schedule:
		return scheduleTeller{o}
	}
	return unknownTeller{}
}

type (
	frameworkTeller  struct{ *spec.Framework }
	experimentTeller struct{ *spec.Experiment }
	pipelineTeller   struct{ *spec.Pipeline }
	scheduleTeller   struct{ *spec.Schedule }
	unknownTeller    struct{}
)

func (unknownTeller) phase() Phase          { return Pending }
func (unknownTeller) waits(Input) []Wait    { return nil }
func (unknownTeller) failure(Input) Failure { return Failure{} }
