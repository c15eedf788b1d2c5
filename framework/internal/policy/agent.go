package policy

import (
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
)

// agentsWords has the beginnings of the messages with which Mesos and Thermos fail a task for reasons of their own.
var agentsWords = []struct {
	prefix string
	code   int
}{
	{"Memory limit exceeded", spec.CodeMemoryLimit},
	{"Task used more memory", spec.CodeMemoryLimit},
	{"Disk limit exceeded", spec.CodeDiskLimit},
	{"Task used more disk", spec.CodeDiskLimit},
	{"Disk usage (", spec.CodeDiskLimit},
}

// agentsCause returns the code for one of those messages, and 0 for any other.
func agentsCause(message string) int {
	for _, words := range agentsWords {
		if strings.HasPrefix(message, words.prefix) {
			return words.code
		}
	}
	return 0
}
