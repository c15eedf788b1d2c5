package translate

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/thermos"
)

// placeholder is a variable that the user's text may also name as {{NAME}}.
type placeholder struct {
	name, text string
	// withIndex adds the task's index, which only the agent knows, to text.
	withIndex bool
}

// variable is one that Substorm sets. Its value is bash.
type variable struct{ name, value string }

func (t *translation) listPlaceholders() []placeholder {
	meta := &t.framework.Metadata
	return []placeholder{
		{name: "FC_FRAMEWORK_NAMESPACE", text: meta.Namespace},
		{name: "FC_FRAMEWORK_NAME", text: meta.Name},
		{name: "FC_TASKROLE_NAME", text: t.launch.TaskRole},
		{name: "FC_TASK_INDEX", withIndex: true},
		{name: "FC_CONFIGMAP_NAME", text: meta.Name + "-attempt"},
		{name: "FC_POD_NAME", text: meta.Name + "-" + t.launch.TaskRole + "-", withIndex: true},
	}
}

func (t *translation) listVariables() []variable {
	var list []variable
	for _, p := range t.placeholders {
		list = append(list, variable{p.name, t.word("{{"+p.name+"}}", nil).bash})
	}
	l := t.launch
	attemptUID := uuid.NewSHA1(uuid.Nil, fmt.Appendf(nil, "%s/%d", t.framework.Metadata.UID, l.FrameworkAttempt))
	roleUID := uuid.NewSHA1(attemptUID, []byte(l.TaskRole))
	// A task's UID ends in its index, so that it is the same whichever job runs the task.
	taskUID := uuid.NewSHA1(roleUID, strconv.AppendInt(nil, l.Generation, 10)).String()[:24]
	list = append(list,
		variable{"FC_FRAMEWORK_UID", quote(t.framework.Metadata.UID)},
		variable{"FC_FRAMEWORK_ATTEMPT_ID", strconv.Itoa(l.FrameworkAttempt)},
		variable{"FC_FRAMEWORK_ATTEMPT_INSTANCE_UID", fmt.Sprintf("%d_%s", l.FrameworkAttempt, attemptUID)},
		variable{"FC_CONFIGMAP_UID", attemptUID.String()},
		variable{"FC_TASKROLE_UID", roleUID.String()},
		variable{"FC_TASK_UID", taskUID + `"$_value"`},
		variable{"FC_TASK_ATTEMPT_ID", strconv.Itoa(l.TaskAttempt)},
		variable{"FC_POD_UID", `"$_id"`},
		variable{"FC_TASK_ATTEMPT_INSTANCE_UID", strconv.Itoa(l.TaskAttempt) + `_"$_id"`},
		variable{"SUBSTORM_HOST", "'" + thermos.HostnameRef + "'"},
		variable{"SUBSTORM_SANDBOX", `"$PWD"`})
	if slices.ContainsFunc(t.framework.Spec.FailureRules, func(r spec.FailureRule) bool { return r.Action != "" }) {
		list = append(list,
			variable{"SUBSTORM_COUNTED_RETRIES", strconv.Itoa(l.CountedRetries)},
			variable{"SUBSTORM_FREE_RETRIES", strconv.Itoa(l.TaskAttempt - l.CountedRetries)})
	}
	if t.sharedDir != "" {
		list = append(list, variable{"SUBSTORM_SHARED_DIR", quote(t.sharedDir)})
	}
	for _, port := range t.task.Ports {
		list = append(list, variable{"PORT_" + strings.ToUpper(strings.ReplaceAll(port, "-", "_")), thermos.PortRef(port)})
	}
	return list
}

// writeVariables exports Substorm's own variables.
func (t *translation) writeVariables(s *script) {
	s.linef("_index=$((%d+%s))", t.launch.FirstIndex, thermos.InstanceRef)
	s.line(`printf -v _value %012x "$_index"`)
	s.WriteString("export")
	for _, v := range t.variables {
		s.WriteString(" " + v.name + "=" + v.value)
	}
	s.line()
	if t.framework.Spec.SharedDir != "" {
		s.use("spec.sharedDir", word{bash: quote(t.sharedDir)})
	}
}

// fillSharedDir fills in the placeholders that do not depend on a task's index.
func (t *translation) fillSharedDir(dir string) (string, error) {
	for _, p := range t.placeholders {
		tag := "{{" + p.name + "}}"
		if p.withIndex && strings.Contains(dir, tag) {
			return "", fieldError("spec.sharedDir", "cannot hold %s, because all tasks share it", tag)
		}
		dir = strings.ReplaceAll(dir, tag, p.text)
	}
	return dir, nil
}
