package service

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/store"
)

// A browser never keeps the token that it signs in with. It gets one of its own, which works only for pages and ends
// with the other. That and a one-time link are in the store like any token, so they hold in every process that shares it.

const (
	useBrowser = "browser"
	useLink    = "link"

	linkLife    = time.Hour
	browserLife = 30 * 24 * time.Hour
)

// CreateLink returns a secret that SignInByLink takes once. It is for those who may create tokens.
func CreateLink(ctx context.Context, s *Service, user User) (secret string, _ error) {
	if err := callerOf(ctx).authorize(administer, nil, ""); err != nil {
		return "", err
	}
	if err := (TokenOptions{User: user}).check(); err != nil {
		return "", fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	link := store.Token{Use: useLink, User: user.Name, Groups: user.Groups, Roles: user.Roles, Admin: user.Admin}
	secret, _, err := s.addBrief(ctx, link, linkLife, "")
	return secret, err
}

// SignInByLink uses up a link, and returns the secret and the token of a browser.
func SignInByLink(ctx context.Context, s *Service, secret string) (string, Token, error) {
	token, err := s.validToken(ctx, secret, useLink)
	if err != nil {
		return "", Token{}, err
	}
	token.Use, token.Note = useBrowser, "a browser that signed in by a link"
	return s.addBrief(ctx, token, browserLife, token.ID)
}

// SignIn trades a token for the secret and the token of a browser.
func SignIn(ctx context.Context, s *Service, secret string) (string, Token, error) {
	token, err := s.validToken(ctx, secret, "")
	if err != nil {
		return "", Token{}, err
	}
	life := browserLife
	if !token.Expires.IsZero() {
		life = min(life, token.Expires.Sub(now()))
	}
	token.Use, token.Parent = useBrowser, token.ID
	return s.addBrief(ctx, token, life, "")
}

func (s *Service) addBrief(ctx context.Context, token store.Token, life time.Duration, usedUp string) (string, Token, error) {
	secret := strings.ToLower(rand.Text())
	token.ID, token.SHA256 = identify(secret)
	token.Created, token.Expires = now(), now().Add(life)
	err := s.config.Store.AddBriefToken(ctx, token, usedUp)
	if errors.Is(err, store.ErrNotFound) {
		err = errUnknownToken
	}
	return secret, tokenOf(token), err
}

// AuthenticateBrowser is Authenticate for the secret of a browser.
func AuthenticateBrowser(ctx context.Context, s *Service, secret string) (context.Context, Token, error) {
	return s.authenticate(ctx, secret, useBrowser)
}

// SignOut revokes the token of a browser, if it still has one.
func SignOut(ctx context.Context, s *Service, secret string) error {
	token, err := s.validToken(ctx, secret, useBrowser)
	if err == nil {
		err = s.config.Store.RevokeToken(ctx, token.ID)
	}
	if errors.Is(err, ErrUnauthenticated) || errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}
