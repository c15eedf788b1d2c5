package service

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/substorm-dev/substorm/framework/internal/kind"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// requestKeyOf returns nil for an object that has no RequestKey. Each user's keys are their own. The fingerprint is of
// the object as it was given, since OnSubmit and a generated name can differ each time. Both are stored, so they must not change.
func requestKeyOf(ctx context.Context, object spec.Object) *store.RequestKey {
	meta := object.Meta()
	if meta.RequestKey == "" {
		return nil
	}
	hashed := kind.Of(object).Clone()
	for _, file := range kind.Of(hashed).Files {
		*file = file.Hashed()
	}
	caller, _ := userOf(ctx)
	return &store.RequestKey{
		ID:          sumOf(caller.Name, meta.RequestKey),
		Fingerprint: sumOf(kind.Of(object).Name, meta.Key(), meta.GenerateName, Digest(hashed)),
		Time:        now(),
	}
}

func sumOf(parts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

// firstRun returns nil unless the object repeats a request. It comes before all that could refuse a new request, such as OnSubmit.
func (s *Service) firstRun(ctx context.Context, object spec.Object) (*store.Object, error) {
	request := requestKeyOf(ctx, object)
	if request == nil {
		return nil, nil
	}
	first, err := s.config.Store.FirstRun(ctx, request)
	if first != nil {
		first, _, err = s.find(ctx, read, first.Value.Meta().Ref())
	}
	return first, About(s, sampleKey(object), err)
}

// sampleKey is an object's key, even if its name is yet to be generated.
func sampleKey(object spec.Object) string {
	sample := spec.Metadata{Namespace: object.Meta().Namespace, Name: object.Meta().SampleName()}
	return sample.Key()
}

// FirstRun returns the summary of the run that an earlier request with the object's RequestKey has left, or nil if there was none.
func FirstRun(ctx context.Context, s *Service, object spec.Object) (spec.Object, error) {
	first, err := s.firstRun(ctx, object)
	if first == nil {
		return nil, err
	}
	return first.Value, nil
}
