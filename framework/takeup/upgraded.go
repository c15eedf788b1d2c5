package takeup

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/spec"
)

// The first release read a file into a slightly different spec: it had other defaults, other helpers for MPI and for
// the barrier, and it left fewer files out. It kept no trace of the file itself, so only the specs can be compared.

// ownField matches what a user has written and both versions read alike.
var ownField = regexp.MustCompile(`\.(command|args|image|sha256|taskNumber)$|\.task\.(processes\[\d+\]\.)?env\.`)

// comesOfUpgrade reports whether the first release stored a run, and nothing in the differences shows that the user has changed it.
func (p *planner) comesOfUpgrade(ctx context.Context, earlier spec.Object, differences []spec.Difference) bool {
	own, ok := p.Service.(*framework.Service)
	if !ok {
		return false
	}
	stored, err := service.Find(ctx, own, earlier.Meta().Ref())
	if err != nil || !stored.Upgraded {
		return false
	}
	// A helper is part of the commands and the files of its task, so those differ whatever the user has done.
	hasNewHelper := func(d spec.Difference) bool { return strings.Contains(d.Field, ".task.roster.files.") }
	isEdit := func(d spec.Difference) bool { return d.Old != nil && d.New != nil && ownField.MatchString(d.Field) }
	return slices.ContainsFunc(differences, hasNewHelper) || !slices.ContainsFunc(differences, isEdit)
}
