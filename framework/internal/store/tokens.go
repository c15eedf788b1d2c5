package store

import (
	"context"
	"fmt"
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
}

func tokenRow(id string) rows.Key { return rows.Key{Section: TokenRows, Name: id} }

// AddToken stores a token whose ID is free.
func (s *Store) AddToken(ctx context.Context, token Token) error {
	return s.write(ctx, rows.SurvivesPowerLoss, func(t *tx) error {
		if t.hasRows(rows.One(tokenRow(token.ID))) {
			return fmt.Errorf("the ID %s is another token's", token.ID)
		}
		put(t, tokenRow(token.ID), 0, &token)
		return nil
	})
}

// Token returns ErrNotFound for a token that has been revoked, and for one that is damaged.
func (s *Store) Token(ctx context.Context, id string) (Token, error) {
	return read(ctx, s, func(t *tx) (token Token, _ error) {
		if need(t, tokenRow(id), &token) != nil {
			return token, ErrNotFound
		}
		return token, nil
	})
}

// Tokens returns the tokens in the order of their IDs. It leaves out any that is damaged, since that one lets nobody in.
func (s *Store) Tokens(ctx context.Context) ([]Token, error) {
	return read(ctx, s, func(t *tx) (tokens []Token, _ error) {
		t.Scan(rows.All(0, TokenRows), func(row rows.Row) {
			var token Token
			if decode(t, row, &token) == nil {
				tokens = append(tokens, token)
			}
		})
		return tokens, nil
	})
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
