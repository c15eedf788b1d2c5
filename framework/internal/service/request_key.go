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
	return newRequestKey(ctx, meta.RequestKey, fingerprintOf(object))
}

func fingerprintOf(object spec.Object) string {
	hashed := kind.Of(object).Clone()
	for _, file := range kind.Of(hashed).Files {
		*file = file.Hashed()
	}
	return sumOf(kind.Of(object).Name, object.Key(), object.Meta().GenerateName, Digest(hashed))
}

func newRequestKey(ctx context.Context, key, fingerprint string) *store.RequestKey {
	caller, _ := userOf(ctx)
	return &store.RequestKey{ID: sumOf(caller.Name, key), Fingerprint: fingerprint, Time: now()}
}

func sumOf(parts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

// firstRun returns nil unless the object repeats a request. It comes before all that could refuse a new request, such as OnSubmit.
func (s *Service) firstRun(ctx context.Context, object spec.Object) (*store.Object, error) {
	first, err := s.runOf(ctx, requestKeyOf(ctx, object))
	return first, About(s, sampleKey(object), err)
}

// runOf returns the run that a request has left, or nil if it is new or is nil itself.
func (s *Service) runOf(ctx context.Context, request *store.RequestKey) (*store.Object, error) {
	if request == nil {
		return nil, nil
	}
	first, err := s.config.Store.FirstRun(ctx, request)
	if first != nil {
		first, _, err = s.find(ctx, read, first.Value.Meta().Ref())
	}
	return first, err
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
