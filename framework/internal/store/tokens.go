package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// Revocations is the subject that has news whenever a token is revoked.
const Revocations = "revocations"

// Token is one of the TokenRows. It has the SHA-256 of its secret, and never the secret.
type Token struct {
	ID      string    `json:"id"`
	SHA256  string    `json:"sha256"`
	User    string    `json:"user"`
	Groups  []string  `json:"groups,omitempty"`
	Roles   []string  `json:"roles,omitempty"`
	Admin   bool      `json:"admin,omitempty"`
	Note    string    `json:"note,omitempty"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero"`
	// Use is set for a token that is good for only one purpose. If it has a Parent, it works only while the token with that ID does.
	Use    string `json:"use,omitempty"`
	Parent string `json:"parent,omitempty"`
}

func tokenRow(id string) rows.Key { return rows.Key{Section: TokenRows, Name: id} }

// AddToken stores a token whose ID is free.
func (s *Store) AddToken(ctx context.Context, token Token) error {
	return s.write(ctx, rows.SurvivesPowerLoss, func(t *tx) error { return t.addToken(token) })
}

func (t *tx) addToken(token Token) error {
	if t.hasRows(rows.One(tokenRow(token.ID))) {
		return fmt.Errorf("the ID %s is another token's", token.ID)
	}
	put(t, tokenRow(token.ID), 0, &token)
	return nil
}

// keptBrief is how many tokens with a Use each user may have.
const keptBrief = 64

// AddBriefToken stores a token that has a Use, and drops those of that sort that have expired or are the user's oldest.
// If usedUp is set, it also deletes the token with that ID, or else fails with ErrNotFound.
func (s *Store) AddBriefToken(ctx context.Context, token Token, usedUp string) error {
	return s.write(ctx, rows.SurvivesPowerLoss, func(t *tx) error {
		if usedUp != "" && !t.hasRows(rows.One(tokenRow(usedUp))) {
			return ErrNotFound
		}
		others, kept := t.tokens(), 1
		slices.SortFunc(others, func(a, b Token) int { return b.Created.Compare(a.Created) })
		for _, other := range others {
			switch {
			case other.Use == "":
			case other.ID == usedUp, other.Expires.Before(token.Created), other.User == token.User && kept == keptBrief:
				t.Delete(rows.One(tokenRow(other.ID)))
			case other.User == token.User:
				kept++
			}
		}
		return t.addToken(token)
	})
}

// Token returns ErrNotFound for a token that has been revoked or whose Parent has, and for one that is damaged.
func (s *Store) Token(ctx context.Context, id string) (Token, error) {
	return read(ctx, s, func(t *tx) (token Token, _ error) {
		if need(t, tokenRow(id), &token) != nil || token.Parent != "" && !t.hasRows(rows.One(tokenRow(token.Parent))) {
			return token, ErrNotFound
		}
		return token, nil
	})
}

// Tokens returns the tokens in the order of their IDs. It leaves out any that is damaged, since that one lets nobody in.
func (s *Store) Tokens(ctx context.Context) ([]Token, error) {
	return read(ctx, s, func(t *tx) ([]Token, error) { return t.tokens(), nil })
}

func (t *tx) tokens() (tokens []Token) {
	t.Scan(rows.All(0, TokenRows), func(row rows.Row) {
		var token Token
		if decode(t, row, &token) == nil {
			tokens = append(tokens, token)
		}
	})
	return tokens
}

// RevokeToken deletes a token, or returns ErrNotFound. It takes a revision, by which Relay finds it in other processes.
func (s *Store) RevokeToken(ctx context.Context, id string) error {
	return s.write(ctx, rows.SurvivesPowerLoss, func(t *tx) error {
		if !t.hasRows(rows.One(tokenRow(id))) {
			return ErrNotFound
		}
		t.Delete(rows.One(tokenRow(id)))
		put(t, rows.Key{Section: RevocationRow}, 0, new(t.newRevision()))
		t.subjects = append(t.subjects, Revocations)
		return nil
	})
}

// revokedSince reports whether a token may have been revoked after a revision.
func (s *Store) revokedSince(ctx context.Context, revision int64) bool {
	last, err := read(ctx, s, func(t *tx) (last int64, err error) {
		_, err = get(t, rows.Key{Section: RevocationRow}, &last)
		return last, err
	})
	return err != nil || last > revision
}
