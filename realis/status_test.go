package realis_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/substorm-dev/substorm/internal/testkit/exchanges"
	"github.com/substorm-dev/substorm/realis"
)

func wantSet[S ~string](t *testing.T, constant string, got []S) {
	t.Helper()
	var schema struct {
		Constants map[string]struct{ Value json.RawMessage }
	}
	var want []S
	check(t, json.Unmarshal(exchanges.Schema(), &schema))
	check(t, json.Unmarshal(schema.Constants[constant].Value, &want))
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("%s is %v, want %v", constant, got, want)
	}
}

func TestTheSetsOfStatesAreAuroras(t *testing.T) {
	wantSet(t, "ACTIVE_STATES", slices.DeleteFunc(realis.ActiveStatuses(), func(s realis.Status) bool { return s == realis.StatusInit }))
	wantSet(t, "SLAVE_ASSIGNED_STATES", realis.AssignedStatuses())
	wantSet(t, "LIVE_STATES", realis.LiveStatuses())
	wantSet(t, "TERMINAL_STATES", realis.TerminalStatuses())
	wantSet(t, "ACTIVE_JOB_UPDATE_STATES", realis.ActiveUpdateStatuses())
	wantSet(t, "AWAITNG_PULSE_JOB_UPDATE_STATES",
		slices.DeleteFunc(realis.ActiveUpdateStatuses(), func(s realis.UpdateStatus) bool { return !s.AwaitingPulse() }))
}
