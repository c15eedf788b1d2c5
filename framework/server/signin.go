package server

import (
	"context"
	"fmt"
	"net/http"
	"reflect"
	"strings"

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
	ctx, token, err := s.config.Service.Authenticate(r.Context(), strings.TrimSpace(secret))
	call.User, call.Logger = token.User, s.config.Logger.With("user", token.User.Name, "tokenID", token.ID, "from", r.RemoteAddr)
	return ctx, err
}

// stillSignedIn reports whether Config.Authenticate would give a request the rights that it has given it before.
func (s *Server) stillSignedIn(r *http.Request, as framework.User) bool {
	user, err := s.config.Authenticate(r)
	return err == nil && reflect.DeepEqual(user, as)
}
