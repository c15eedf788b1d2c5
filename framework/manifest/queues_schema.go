package manifest

import (
	"reflect"

	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// The keys of YuniKorn's file. Queues are decoded one at a time, so that an error can name its queue.

type queuesYAML struct {
	Partitions []partitionYAML `json:"partitions"`
	Checksum   string          `json:"checksum"`
}

type partitionYAML struct {
	Name           string          `json:"name"`
	Queues         []*yamldoc.Node `json:"queues"`
	PlacementRules []ruleYAML      `json:"placementrules"`
	Limits         []limitYAML     `json:"limits"`
	Preemption     struct {
		Enabled *bool `json:"enabled"`
		Quota   bool  `json:"quotapreemptionenabled"`
	} `json:"preemption"`
	NodeSortPolicy struct {
		Type            string             `json:"type"`
		ResourceWeights map[string]float64 `json:"resourceweights"`
	} `json:"nodesortpolicy"`
	UserGroupResolver struct {
		Type string `json:"type"`
	} `json:"usergroupresolver"`
}

type queueYAML struct {
	templateYAML
	Name          string          `json:"name"`
	Parent        bool            `json:"parent"`
	Queues        []*yamldoc.Node `json:"queues"`
	Children      []string        `json:"children"`
	SubmitACL     string          `json:"submitacl"`
	AdminACL      string          `json:"adminacl"`
	Limits        []limitYAML     `json:"limits"`
	ChildTemplate *templateYAML   `json:"childtemplate"`
}

type templateYAML struct {
	Resources struct {
		Guaranteed map[string]string `json:"guaranteed"`
		Max        map[string]string `json:"max"`
	} `json:"resources"`
	MaxApplications int               `json:"maxapplications"`
	Properties      map[string]string `json:"properties"`
}

type limitYAML struct {
	Description     string            `json:"limit"`
	Users           []string          `json:"users"`
	Groups          []string          `json:"groups"`
	MaxResources    map[string]string `json:"maxresources"`
	MaxApplications int               `json:"maxapplications"`
}

type ruleYAML struct {
	Name   string    `json:"name"`
	Value  string    `json:"value"`
	Create bool      `json:"create"`
	Parent *ruleYAML `json:"parent"`
	Filter struct {
		Type   string   `json:"type"`
		Users  []string `json:"users"`
		Groups []string `json:"groups"`
	} `json:"filter"`
}

var queueDecoder = yamldoc.Decoder{Hints: map[reflect.Type]map[string]string{
	reflect.TypeFor[queueYAML](): {
		"max":        `it belongs under "resources"`,
		"guaranteed": `it belongs under "resources"`,
	},
}}
