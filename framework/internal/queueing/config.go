package queueing

import "strings"

// Config is a tree of queues, with the rules that place work in it. It survives
// a JSON round trip. The zero Config is valid and accepts no work.
type Config struct {
	// Root is the top of the tree. Its Name is "root" or empty. Its Max, where
	// given, is the capacity of the cluster.
	Root Queue `json:"root"`
	// PlacementRules are tried in order. With none, work goes to the queue that it names.
	PlacementRules []PlacementRule `json:"placementRules,omitempty"`
	// DisablePreemption leaves borrowed capacity with the borrower until it ends.
	DisablePreemption bool `json:"disablePreemption,omitempty"`
}

// Queue is one queue and all that is under it. Work runs in leaves only.
type Queue struct {
	// Name ignores case. A queue's path is its ancestors' names and its own, joined by dots.
	Name string `json:"name,omitempty"`
	// Parent makes a parent of a queue that lists no Queues, so that rules can create them.
	Parent bool    `json:"parent,omitempty"`
	Queues []Queue `json:"queues,omitempty"`

	// Guaranteed is what the queue can take back from others. While idle it is lent.
	Guaranteed Resources `json:"guaranteed,omitzero"`
	// Max caps what the queue and its descendants hold.
	Max Quota `json:"max,omitempty"`
	// MaxApplications caps how many of them hold anything. Zero is no cap.
	MaxApplications int     `json:"maxApplications,omitempty"`
	Limits          []Limit `json:"limits,omitempty"`

	// SubmitACL and AdminACL are users, one space, and groups, each list separated
	// by commas. "*" is everyone and "" is nobody. A grant reaches every descendant,
	// and an admin may submit.
	SubmitACL string `json:"submitACL,omitempty"`
	AdminACL  string `json:"adminACL,omitempty"`

	// Properties are, with their defaults first:
	//
	//	application.sort.policy    fifo, fair
	//	application.sort.priority  enabled, disabled
	//	priority.offset            0, or any 32-bit integer
	//	priority.policy            default, fence
	//	preemption.policy          default, fence, disabled
	//	preemption.delay           30s
	//	preemption.straddlers      enabled, disabled
	//	starvation.delay           5m
	//	aurora.roles               $user, or a list of roles separated by commas, or *
	//	executor.vcore             250m: what the cluster adds to each task; on root only
	//	executor.memory            128Mi, likewise
	//
	// All are inherited, except the two of priority and a preemption fence. One that is malformed
	// or misspelt is an error. Any other that is unknown is ignored, and reported by Config.Warnings.
	Properties map[string]string `json:"properties,omitempty"`

	// ChildTemplate is for the leaves that placement rules create under this queue.
	ChildTemplate *Template `json:"childTemplate,omitempty"`
}

// Template gives created queues the fields of Queue of the same names.
type Template struct {
	Guaranteed      Resources         `json:"guaranteed,omitzero"`
	Max             Quota             `json:"max,omitempty"`
	MaxApplications int               `json:"maxApplications,omitempty"`
	Properties      map[string]string `json:"properties,omitempty"`
}

// Limit caps what some users or groups hold in a queue and its descendants.
type Limit struct {
	// Users each have the limit to themselves. "*" is each user that no other limit of the queue names.
	Users []string `json:"users,omitempty"`
	// Groups each share the limit among their members. Work is charged to one group:
	// the first that a limit names, from its leaf upwards. "*" is one group of everyone else.
	Groups          []string `json:"groups,omitempty"`
	MaxResources    Quota    `json:"maxResources,omitempty"`
	MaxApplications int      `json:"maxApplications,omitempty"`
}

// PlacementRule chooses a queue for work.
type PlacementRule struct {
	// Name is "provided" (the queue that the work names), "user" (the user's name),
	// "tag" (the work's tag that Value names) or "fixed" (Value).
	Name  string `json:"name"`
	Value string `json:"value,omitempty"`
	// Create makes the queue if it is missing. It lasts while it has work.
	Create bool `json:"create,omitempty"`
	// Parent chooses the queue under which a name that is not a full path goes. Without it, that is root.
	Parent *PlacementRule `json:"parent,omitempty"`
	Filter Filter         `json:"filter,omitzero"`
}

// Filter says whom a PlacementRule is for. A list of one entry may be a regular
// expression. With both lists empty, everyone matches.
type Filter struct {
	// Deny applies the rule to those who do not match.
	Deny   bool     `json:"deny,omitempty"`
	Users  []string `json:"users,omitempty"`
	Groups []string `json:"groups,omitempty"`
}

// FieldError is what is wrong with one field of a Config.
type FieldError struct {
	// Queue is the path of the queue. It is empty for a fault in a placement rule.
	Queue string
	// Field is a path into the Config's JSON, such as root.queues[1].max.memory.
	Field   string
	Message string
}

func (e *FieldError) Error() string {
	if e.Queue == "" {
		return e.Field + ": " + e.Message
	}
	return "queue " + e.Queue + ": " + e.Message
}

// Check is System.Check for a process that has only the Config. It also fails if c is not valid.
func Check(c Config, w Work) (string, error) {
	s, err := New(c)
	if err != nil {
		return "", err
	}
	return s.Check(w)
}

// MayChange is System.MayChange for a process that has only the Config.
func MayChange(c Config, user string, groups []string, owner, queue string) bool {
	return buildTree(c.Root.along(namesIn(queue)), nil).mayChange(user, groups, owner, queue)
}

// along returns q with only those of the queues under it that are on a path.
func (q Queue) along(names []string) Queue {
	children := q.Queues
	q.Queues = nil
	for i := 0; i < len(children) && len(names) > 0; i++ {
		if strings.ToLower(children[i].Name) == names[0] {
			q.Queues = []Queue{children[i].along(names[1:])}
			break
		}
	}
	return q
}
