package service_test

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

func TestATokenWorksUntilItExpiresOrAnyProcessRevokesIt(t *testing.T) {
	withTeam(t, nil, func(w *team) {
		db := store.Unwrap(w.config.Store).DB()
		other := w.cluster.NewController(framework.Config{Store: store.Wrap(store.New(db))}).Service()
		ann := framework.User{Name: "ann", Groups: []string{"vision"}, Roles: []string{"prod"}}
		signIn := func(lasts time.Duration) (context.Context, string, framework.Token) {
			secret, made, err := other.CreateToken(w.admin, framework.TokenOptions{User: ann, ExpiresAfter: lasts})
			w.must(err)
			ctx, token, err := w.Authenticate(w.Context(), secret)
			if err != nil || !reflect.DeepEqual(token, made) || !reflect.DeepEqual(token.User, ann) {
				w.Fatalf("got %+v, %v; want %+v", token, err, made)
			}
			return ctx, secret, token
		}
		wantOver := func(ctx context.Context, secret string, over bool) {
			w.Helper()
			_, _, err := w.Authenticate(w.Context(), secret)
			if errors.Is(context.Cause(ctx), framework.ErrUnauthenticated) != over || errors.Is(err, framework.ErrUnauthenticated) != over {
				w.Errorf("the open call has %v and a new one %v; want it to be over: %v", context.Cause(ctx), err, over)
			}
		}
		lasting, lastingSecret, token := signIn(0)
		brief, briefSecret, _ := signIn(time.Hour)
		w.want(errorOf(w.Submit(lasting, w.object(aFramework, "bob"))), framework.ErrorForbidden)
		w.must(db.Read(w.Context(), func(tx rows.Tx) error {
			tx.Scan(rows.All(0, store.TokenRows), func(row rows.Row) {
				if strings.Contains(row.Name+string(row.Data), strings.TrimPrefix(lastingSecret, "substorm_")) {
					w.Errorf("the store has the secret")
				}
			})
			return nil
		}))

		w.cluster.Pass(time.Second)
		w.must(other.RevokeToken(w.Context(), token.ID))
		w.cluster.Pass(2 * time.Second)
		wantOver(lasting, lastingSecret, true)
		wantOver(brief, briefSecret, false)
		w.cluster.Pass(time.Hour)
		wantOver(brief, briefSecret, true)
		for _, secret := range []string{"", token.ID, briefSecret + "x"} {
			wantOver(brief, secret, true)
		}
	})
}

func TestATokenThatMakesNoSenseIsRefused(t *testing.T) {
	withTeam(t, nil, func(w *team) {
		for _, options := range []framework.TokenOptions{
			{}, {User: framework.User{Name: "a\nb"}}, {User: framework.User{Name: "a", Groups: []string{""}}},
			{User: framework.User{Name: "a", Roles: []string{" r"}}}, {User: framework.User{Name: "a"}, ExpiresAfter: -1},
			{User: framework.User{Name: "a"}, Note: strings.Repeat("x", 257)},
		} {
			_, _, err := w.CreateToken(w.Context(), options)
			w.want(err, framework.ErrorInvalid)
		}
	})
}
