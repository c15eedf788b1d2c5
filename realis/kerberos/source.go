package kerberos

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/config"
)

// A source is a file that gives a ticket-granting ticket: a ticket cache or a keytab.
type source interface {
	read() ([]byte, error)
	// login takes what read has returned.
	login(content []byte, settings *config.Config, now time.Time) (*ticket, error)
}

func newSource(c Config, p profile) (source, error) {
	principal := c.Principal
	if principal != "" && !strings.Contains(principal, "@") {
		realm := p.value("default_realm")
		if realm == "" {
			return nil, fmt.Errorf("the Kerberos principal %q has no realm, and krb5.conf has no default_realm; write it as NAME@REALM", principal)
		}
		principal += "@" + realm
	}
	switch {
	case c.Keytab == "":
		return newCache(c.Cache, principal, p)
	case c.Cache != "":
		return nil, errors.New("set Keytab or Cache, not both")
	}
	return newKeytab(strings.TrimPrefix(c.Keytab, "FILE:"), principal)
}

const maxFileBytes = 16 << 20

// readFile refuses pipes and devices, which could block, and cannot be read a second time.
func readFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", path)
	case info.Size() > maxFileBytes:
		return nil, fmt.Errorf("%s is larger than %d bytes", path, maxFileBytes)
	}
	return os.ReadFile(path)
}

// decodes reports whether one of gokrb5's parsers takes some bytes. They panic on a file that
// is cut short, and their errors can quote the keys in it, so neither is passed on.
func decodes(unmarshal func([]byte) error, content []byte) (ok bool) {
	defer func() { _ = recover() }()
	return unmarshal(content[:len(content):len(content)]) == nil
}
