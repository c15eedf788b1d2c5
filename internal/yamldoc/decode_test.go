package yamldoc

import (
	"encoding/json"
	"reflect"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
)

type job struct {
	Common
	Count   int               `json:"taskCount,omitempty"`
	Small   uint8             `json:"small"`
	Limit   *int              `json:"limit"`
	Delay   float64           `json:"delay"`
	Fancy   bool              `json:"fancy"`
	Args    []string          `json:"args"`
	Env     map[string]string `json:"env"`
	Steps   []step            `json:"steps"`
	Size    doubled           `json:"size"`
	Raw     *Node             `json:"raw"`
	Private string            `json:"-"`
}

type Common struct {
	Name string `json:"name"`
}

// step may be written as its script alone.
type step struct {
	Script  string `json:"script"`
	Retries int    `json:"retries"`
}

func (s *step) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &s.Script) }

type doubled int

func (d *doubled) UnmarshalText(text []byte) error {
	n, err := strconv.Atoi(string(text))
	*d = doubled(2 * n)
	return err
}

func decodeJob(t *testing.T, text string) (job, error) {
	t.Helper()
	var j job
	err := Decode(Decoder{
		Skip:  map[reflect.Type][]string{reflect.TypeFor[job](): {"status"}},
		Hints: map[reflect.Type]map[string]string{reflect.TypeFor[job](): {"replicas": "write taskCount"}},
	}, parse(t, text)[0], "job", &j)
	return j, err
}

func TestDecode(t *testing.T) {
	for text, want := range map[string]job{
		`name: 1.10`:                            {Common: Common{"1.10"}},
		`args: [true, 007, no, 0x10, ~, null]`:  {Args: []string{"true", "007", "no", "0x10", "~", "null"}},
		`env: {A: 1.10, B: , C: null, 1: x}`:    {Env: map[string]string{"A": "1.10", "B": "", "C": "null", "1": "x"}},
		`{name: ~, limit: null, args: , env: }`: {},
		`{"name": null, "limit": null}`:         {},
		`args: []`:                              {Args: []string{}},
		`limit: 0`:                              {Limit: new(0)},
		`taskCount: "3"`:                        {Count: 3},
		`taskCount: -3.0`:                       {Count: -3},
		`taskCount: +1e3`:                       {Count: 1000},
		`taskCount: 10_000`:                     {Count: 10000},
		`taskCount: 0x10`:                       {Count: 16},
		`taskCount: 0o10`:                       {Count: 8},
		`taskCount: 007`:                        {Count: 7},
		`taskCount: 019`:                        {Count: 19},
		`taskCount: 9007199254740993`:           {Count: 9007199254740993},
		`delay: "0.25"`:                         {Delay: 0.25},
		`delay: .5`:                             {Delay: 0.5},
		`fancy: "True"`:                         {Fancy: true},
		`fancy: yes`:                            {Fancy: true},
		`fancy: "false"`:                        {},
		`size: 4`:                               {Size: 8},
		`steps: [true, {retries: "2"}]`:         {Steps: []step{{Script: "true"}, {Retries: 2}}},
		`status: {whatever: [1]}`:               {},
	} {
		got, err := decodeJob(t, text)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: error %v, difference (-want +got):\n%s", text, err, diff)
		}
	}
}

func TestANodeFieldTakesAnything(t *testing.T) {
	got, err := decodeJob(t, "raw: {a: [1]}")
	if err != nil || show(got.Raw) != `{a=["1"]}` {
		t.Errorf("got %v, %v", got.Raw, err)
	}
}

func TestDecodeErrors(t *testing.T) {
	for text, want := range map[string]string{
		`naem: x`:                         `job.naem: unknown field; did you mean "name"?`,
		`TASK_COUNT: 1`:                   `did you mean "taskCount"?`,
		`count: 1`:                        `did you mean "taskCount"?`,
		`statsu: 1`:                       `did you mean "status"?`,
		`replicas: 1`:                     `unknown field; write taskCount`,
		`retries: 1`:                      `"retries" belongs under job.steps[]`,
		`steps: [{fancy: true}]`:          `job.steps[0].fancy: unknown field here; "fancy" belongs under job`,
		`steps: [{zzz: 1}]`:               `the fields here are retries, script`,
		`{name:x}`:                        `put a space after "name:"`,
		"'\u00a0name': x":                 `no-break`,
		`Private: x`:                      `unknown field`,
		`"-": x`:                          `unknown field`,
		"name: x\ntaskCount:\n  three":    `line 2: job.taskCount: must be a whole number, not "three"`,
		`taskCount: 1.5`:                  `must be a whole number`,
		`taskCount: 1/1`:                  `must be a whole number`,
		`taskCount: 1,000`:                `must be a whole number`,
		`taskCount: ""`:                   `must be a whole number`,
		`taskCount: [1]`:                  `must be a whole number, not a list`,
		`taskCount: true`:                 `must be a whole number`,
		`taskCount: 010`:                  `010 is 10 to some YAML readers and 8 to others`,
		`size: 010`:                       `010 is 10`,
		`taskCount: 9223372036854775808`:  `out of range`,
		`taskCount: 1e999999999`:          `must be a whole number`,
		`small: 256`:                      `out of range`,
		`small: -1`:                       `out of range`,
		`delay: .nan`:                     `must be a number`,
		`delay: Inf`:                      `must be a number`,
		`delay: 1e999`:                    `out of range`,
		`delay: 1e-999`:                   `out of range`,
		`fancy: 1`:                        `must be true or false`,
		`name: {a: b}`:                    `must be a string, not a map`,
		`args: x`:                         `must be a list`,
		"args:\n- a\n-\n":                 `line 3: job.args[1]: has no value`,
		`steps: [~]`:                      `job.steps[0]: has no value`,
		`steps: [[a]]`:                    `must be a string or a map, not a list`,
		`{"args": [null]}`:                `has no value`,
		`{"env": {"A": null}}`:            `job.env.A: has no value`,
		`env: [A=1]`:                      `must be a map`,
		`size: big`:                       `job.size: strconv.Atoi`,
		`size: {}`:                        `must be a single value`,
		`just text`:                       `must be a map of fields`,
		"raw: &a {small: x}\n<<: *a\n":    `line 1: job.small:`,
		"raw: &a x\n\nsmall: *a\nname: n": `line 3: job.small:`,
	} {
		t.Run(text, func(t *testing.T) {
			_, err := decodeJob(t, text)
			wantError(t, err, want)
		})
	}
}

func TestNearestOffersNothingForAnUnrelatedWord(t *testing.T) {
	for _, word := range []string{"", "x", "colour", "size"} {
		if got := Nearest(word, []string{"cpu", "command", "name", "disk"}); got != "" {
			t.Errorf("Nearest(%q) = %q", word, got)
		}
	}
}
