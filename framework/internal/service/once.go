package service

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/store"
)

// KeyedChange is a call that is to take effect once, however often it is made.
type KeyedChange struct {
	// Key is the same in every repeat, and so must What be, which describes the verb and its arguments. With no Key, every call is new.
	Key, What string
	// Name is that of the object, or "" if the change concerns no one object.
	Name string
	// Removes says that the change is done if the object is gone.
	Removes bool
}

// maxAnswer bounds the bytes that are kept of what a change has returned. The repeat of a larger one gets the zero value.
const maxAnswer = 4 << 20

// Once calls change, unless the caller has made the same change before, and then returns what that did. The name that change is
// given means the run that the first call found, so no repeat touches a later run. A change that was refused is tried again.
func Once[T any](ctx context.Context, s *Service, c KeyedChange, change func(ctx context.Context, name string) (T, error)) (answer T, repeated bool, err error) {
	if c.Key == "" {
		answer, err = change(ctx, c.Name)
		return answer, false, err
	}
	caller, _ := userOf(ctx)
	o := &once{request: &store.RequestKey{ID: sumOf(caller.Name, "change", c.Key), Fingerprint: sumOf(c.Name, c.What), Time: now()}}
	name, err := o.begin(ctx, s, c.Name)
	if err != nil {
		return answer, false, err
	}
	if repeated = o.note.Done; !repeated {
		answer, err = change(context.WithValue(ctx, onceKey{}, o), name)
		if c.Removes && errors.Is(err, store.ErrNotFound) && o.note.UID != "" && !o.note.Removed {
			err = nil
		}
		if err = o.end(ctx, s, encodeAnswer(answer), err); err != nil || !o.note.Done {
			return answer, false, err
		}
	}
	var first T
	if o.note.Answer != nil {
		err = json.Unmarshal(o.note.Answer, &first)
	}
	return first, repeated, err
}

// once is one call of Once.
type once struct {
	request *store.RequestKey
	note    store.ChangeNote
	// answer is what the verb will return if its write succeeds.
	answer json.RawMessage
}

type onceKey struct{}

// begin returns a name that means only the run to which the key is tied.
func (o *once) begin(ctx context.Context, s *Service, name string) (pinned string, err error) {
	if name == "" {
		o.note, err = s.config.Store.BeginChange(ctx, o.request, nil)
		return "", err
	}
	o.note, err = s.config.Store.BeginChange(ctx, o.request, new(store.ParseRef(name)))
	pinned, _, _ = strings.Cut(name, "@")
	return pinned + "@" + cmp.Or(o.note.UID, "none"), About(s, name, err)
}

// end reads the note again, since the verb or a twin of the call may have settled it. If not, it notes a success itself.
func (o *once) end(ctx context.Context, s *Service, answer json.RawMessage, failure error) (err error) {
	// The change has been made, so a caller who leaves now must not keep that from being noted.
	ctx = context.WithoutCancel(ctx)
	if o.note, err = s.config.Store.ChangeNote(ctx, o.request); o.note.Done {
		return nil
	} else if err = cmp.Or(failure, err); err != nil {
		return err
	}
	return s.config.Store.EndChange(ctx, o.request, answer)
}

func encodeAnswer[T any](answer T) json.RawMessage {
	encoded, _ := json.Marshal(answer) // it is plain data
	if len(encoded) > maxAnswer {
		return nil
	}
	return encoded
}

// willAnswer tells Once what a verb will return, so that this is stored with the verb's own write.
func willAnswer[T any](ctx context.Context, answer T) {
	if o, ok := ctx.Value(onceKey{}).(*once); ok {
		o.answer = encodeAnswer(answer)
	}
}

// storeRequest is the store's Submit for a change to one run. Under Once, the same transaction notes that the change is made.
func (s *Service) storeRequest(ctx context.Context, h *store.Head, decide func(*store.Object) (*store.Submission, error)) error {
	// The context also reaches OnSubmit, which may change other objects.
	if o, ok := ctx.Value(onceKey{}).(*once); ok && o.note.UID == h.UID {
		return s.config.Store.SubmitChange(ctx, o.request, o.answer, h.Key, decide)
	}
	_, err := s.config.Store.Submit(ctx, h.Key, decide)
	return err
}
