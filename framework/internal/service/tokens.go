package service

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/internal/lazy"
)

// TokenOptions describe a token that is to be made.
type TokenOptions struct {
	User User
	// ExpiresAfter is how long the token works. If it is 0, the token works until it is revoked.
	ExpiresAfter time.Duration
	// Note reminds people of what the token is for.
	Note string
}

// Token is what is known of a token besides its secret.
type Token struct {
	// ID names the token in lists and logs. It is no secret.
	ID      string    `json:"id"`
	User    User      `json:"user"`
	Note    string    `json:"note,omitempty"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero"`
}

const (
	// secretPrefix lets people and scanners know a token when they see one.
	secretPrefix = "substorm_"
	// maxTokenText bounds the bytes of a name, a group, a role and a note.
	maxTokenText = 256
	// briefCall is how long an authenticated call lasts before it is watched for a revocation.
	briefCall = 50 * time.Millisecond
)

var tokenID = lazy.Regexp(`^[0-9a-f]{12}$`)

var secretText = lazy.Regexp(secretPrefix + `[a-z2-7]{26}`)

// HideTokens is for text that repeats a request, which may have a token in the wrong place.
func HideTokens(text string) string { return secretText().ReplaceAllString(text, "(a token)") }

// identify returns a secret's SHA-256, and the ID that follows from it. A secret has 130 random bits, so a slow hash would add nothing.
func identify(secret string) (id, sum string) {
	sum = fmt.Sprintf("%x", sha256.Sum256([]byte(secret)))
	return sum[:12], sum
}

func tokenOf(t store.Token) Token {
	user := User{Name: t.User, Groups: t.Groups, Roles: t.Roles, Admin: t.Admin}
	return Token{ID: t.ID, User: user, Note: t.Note, Created: t.Created, Expires: t.Expires}
}

// CreateToken makes a token, and returns its secret. The store keeps only a hash, so nobody can ask for the secret again.
// Like Tokens and RevokeToken, it is for an admin or for a caller who holds the store.
func (s *Service) CreateToken(ctx context.Context, options TokenOptions) (secret string, _ Token, _ error) {
	if err := callerOf(ctx).authorize(administer, nil, ""); err != nil {
		return "", Token{}, err
	}
	if err := options.check(); err != nil {
		return "", Token{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	user := options.User
	stored := store.Token{User: user.Name, Groups: user.Groups, Roles: user.Roles, Admin: user.Admin, Note: options.Note, Created: now()}
	if options.ExpiresAfter > 0 {
		stored.Expires = stored.Created.Add(options.ExpiresAfter)
	}
	secret = secretPrefix + strings.ToLower(rand.Text())
	stored.ID, stored.SHA256 = identify(secret)
	if err := s.config.Store.AddToken(ctx, stored); err != nil {
		return "", Token{}, err
	}
	return secret, tokenOf(stored), nil
}

func (o TokenOptions) check() error {
	isLine := func(text string) bool {
		return len(text) <= maxTokenText && utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
	}
	for _, name := range slices.Concat([]string{o.User.Name}, o.User.Groups, o.User.Roles) {
		if name == "" || name != strings.TrimSpace(name) || !isLine(name) {
			return fmt.Errorf("the name of a user, a group or a role must be one line of 1 to %d bytes with no space at either end, not %.40q", maxTokenText, name)
		}
	}
	switch {
	case !isLine(o.Note):
		return fmt.Errorf("a token's note must be one line of at most %d bytes", maxTokenText)
	case o.ExpiresAfter < 0:
		return fmt.Errorf("a token cannot expire after %v", o.ExpiresAfter)
	}
	return nil
}

// Tokens returns the tokens that have not been revoked, oldest first. Those that have expired are among them.
func (s *Service) Tokens(ctx context.Context) ([]Token, error) {
	if err := callerOf(ctx).authorize(administer, nil, ""); err != nil {
		return nil, err
	}
	stored, err := s.config.Store.Tokens(ctx)
	stored = slices.DeleteFunc(stored, func(t store.Token) bool { return t.Use == useLink || t.Parent != "" })
	tokens := make([]Token, len(stored))
	for i := range stored {
		tokens[i] = tokenOf(stored[i])
	}
	slices.SortStableFunc(tokens, func(a, b Token) int { return a.Created.Compare(b.Created) })
	return tokens, err
}

// RevokeToken ends the token with an ID, or with a secret, in every process that shares the store.
// The work that was submitted with it goes on.
func (s *Service) RevokeToken(ctx context.Context, id string) error {
	if err := callerOf(ctx).authorize(administer, nil, ""); err != nil {
		return err
	}
	if strings.HasPrefix(id, secretPrefix) {
		id, _ = identify(id)
	}
	if !tokenID().MatchString(id) {
		// The text is not repeated, since it may be a secret.
		return fmt.Errorf("%w: a token's ID is 12 hexadecimal digits, as the list of tokens shows it", ErrInvalid)
	}
	err := s.config.Store.RevokeToken(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("the token %s was %w", id, err)
	}
	return err
}

// Authenticate returns the token that has a secret, or ErrUnauthenticated. The context that it returns makes calls on behalf
// of the token's user, who is confined. When the token expires or is revoked, that context ends, and its context.Cause is an ErrUnauthenticated.
//
// The token is watched until ctx ends, so give it the context of one request.
func (s *Service) Authenticate(ctx context.Context, secret string) (context.Context, Token, error) {
	return s.authenticate(ctx, secret, "")
}

func (s *Service) authenticate(ctx context.Context, secret, use string) (context.Context, Token, error) {
	stored, err := s.validToken(ctx, secret, use)
	if err != nil {
		return nil, Token{}, err
	}
	token := tokenOf(stored)
	ctx, end := context.WithCancelCause(WithConfinedUser(ctx, token.User))
	go func() {
		if err := s.watchToken(ctx, secret, use, token.Expires); err != nil {
			end(err)
		}
	}()
	return ctx, token, nil
}

var errUnknownToken = fmt.Errorf("%w: the token is unknown, or has been revoked", ErrUnauthenticated)

func (s *Service) validToken(ctx context.Context, secret, use string) (store.Token, error) {
	if secret == "" {
		return store.Token{}, fmt.Errorf("%w: no token was given", ErrUnauthenticated)
	}
	id, sum := identify(secret)
	token, err := s.config.Store.Token(ctx, id)
	switch {
	case err != nil && !errors.Is(err, store.ErrNotFound):
		return token, err
	case err != nil || token.Use != use || subtle.ConstantTimeCompare([]byte(sum), []byte(token.SHA256)) != 1:
		return token, errUnknownToken
	case !token.Expires.IsZero() && !now().Before(token.Expires):
		return token, expiredAt(token.Expires)
	}
	return token, nil
}

func expiredAt(when time.Time) error {
	return fmt.Errorf("%w: the token expired at %s", ErrUnauthenticated, when.Format(time.RFC3339))
}

// watchToken returns why a token has stopped working, or nil once that no longer matters. It reads the store only when there is news.
func (s *Service) watchToken(ctx context.Context, secret, use string, expires time.Time) error {
	var expiry <-chan time.Time
	if !expires.IsZero() {
		expiry = time.After(time.Until(expires))
	}
	var news <-chan struct{}
	for lasting := time.After(briefCall); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-s.config.Loops.Lifetime().Done():
			return nil
		case <-expiry:
			return expiredAt(expires)
		case <-lasting:
			var unsubscribe func()
			news, unsubscribe = s.config.Loops.Subscribe(store.Revocations)
			defer unsubscribe()
			defer s.config.Loops.Hurry()()
		case <-news:
		}
		// A store that fails wakes its subscribers again when it is back.
		if _, err := s.validToken(ctx, secret, use); errors.Is(err, ErrUnauthenticated) {
			return err
		}
	}
}
