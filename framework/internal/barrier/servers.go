package barrier

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/substorm-dev/substorm/framework/internal/roster"
	"github.com/substorm-dev/substorm/framework/spec"
)

// servers is what a TaskRole is told of those that it needs Running, in a Framework with no barrier.
type servers struct {
	// absent names their tasks that have no address now but may get one, or is empty.
	absent string
	answer answer
}

// addServers prepares the view of a Framework that has no barrier.
func (v *view) addServers() {
	f := v.framework
	serving := roster.NewServing(f)
	v.servers = map[string]func() servers{}
	for i := range f.Spec.TaskRoles {
		role := &f.Spec.TaskRoles[i]
		v.servers[role.Name] = sync.OnceValue(func() servers { return newServers(f, serving, role) })
	}
}

func newServers(f *spec.Framework, serving *roster.Gang, role *spec.TaskRole) servers {
	names := roster.Servers(role)
	var absent, ended []string
	for _, name := range names {
		for _, m := range serving.Members(name) {
			switch task := fmt.Sprintf("%s[%d]", name, m.Index); {
			case m.Vacant && m.State == spec.StateCompleted:
				ended = append(ended, task)
			case m.Vacant:
				absent = append(absent, task)
			}
		}
	}
	s := servers{absent: listSome(absent)}
	c, err := newLists(f, serving, func(name string) bool { return slices.Contains(names, name) })
	if err != nil {
		s.answer = answerWith(nil, err)
		return s
	}
	if vacant := slices.Concat(absent, ended); len(vacant) > 0 {
		c.notes += "substorm: not running, and so with an empty place in the lists of addresses: " + listSome(vacant) + "\n"
	}
	s.answer = answerWith((&release{common: c, role: role}).body(roster.Member{}))
	return s
}

func listSome(names []string) string {
	if len(names) > namedMissing {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:namedMissing], ", "), len(names)-namedMissing)
	}
	return strings.Join(names, ", ")
}

// answerDependent rules on a task of a Framework with no barrier. The task waits until the controller has seen it,
// because the controller has then also seen what became of its servers before it was placed.
func (v *view) answerDependent(r request) answer {
	if servers := v.servers[r.now]; servers != nil {
		return servers().answer
	}
	m, isLive := v.live[r.taskID]
	if !isLive {
		return notTaken
	}
	servers := v.servers[m.Role.Name]()
	if servers.absent != "" {
		return say(http.StatusConflict, "not running: "+servers.absent)
	}
	return servers.answer
}
