package server

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/wire"
)

var errRefused = fmt.Errorf("%w: the server does not accept the request's credentials", framework.ErrUnauthenticated)

// signIn fills in who makes a call, and returns the context in which to make it. That ends when a token is revoked.
func (s *Server) signIn(r *http.Request, call *wire.Request) (context.Context, error) {
	// A company's sign-in may go by a cookie, which a browser would also send for another site's page.
	if s.origins.Check(r) != nil {
		return nil, fmt.Errorf("%w: the request comes from a page of another site", framework.ErrForbidden)
	}
	if s.config.Authenticate != nil {
		user, err := s.config.Authenticate(r)
		if err != nil || user.Name == "" {
			return nil, errRefused
		}
		call.User, call.Logger = user, s.config.Logger.With("user", user.Name, "from", r.RemoteAddr)
		return framework.WithConfinedUser(r.Context(), user), nil
	}
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		secret = ""
	}
	ctx, token, err := s.door.authenticate(r.Context(), s.config.Service, strings.TrimSpace(secret))
	call.User, call.Logger = token.User, s.config.Logger.With("user", token.User.Name, "tokenID", token.ID, "from", r.RemoteAddr)
	return ctx, err
}

// stillSignedIn reports whether Config.Authenticate would give a request the rights that it has given it before.
func (s *Server) stillSignedIn(r *http.Request, as framework.User) bool {
	user, err := s.config.Authenticate(r)
	return err == nil && reflect.DeepEqual(user, as)
}

// door keeps a flood of false tokens from taking the store's connections. A token that has worked before is looked up at once, and
// others take turns. Nobody is shut out, as they would be by a limit on an address that they share with the flood.
type door struct {
	turns *semaphore.Weighted
	// known has the SHA-256 of those tokens. It lets nobody in.
	known sync.Map
}

func newDoor() *door { return &door{turns: semaphore.NewWeighted(2)} }

func (d *door) authenticate(ctx context.Context, service *framework.Service, secret string) (context.Context, framework.Token, error) {
	sum := sha256.Sum256([]byte(secret))
	_, known := d.known.Load(sum)
	if !known && secret != "" {
		if err := d.turns.Acquire(ctx, 1); err != nil {
			return nil, framework.Token{}, err
		}
		defer d.turns.Release(1)
	}
	signedIn, token, err := service.Authenticate(ctx, secret)
	if err == nil && !known {
		d.known.Store(sum, nil)
	} else if errors.Is(err, framework.ErrUnauthenticated) {
		d.known.Delete(sum)
	}
	return signedIn, token, err
}
