package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/types"
)

// cache is the ticket cache that kinit writes. It is never written here.
type cache struct {
	path string
	// isCollection is set if path is a directory of caches, in which the file "primary" names the one to use.
	isCollection bool
	principal    string // "" for anybody
}

func newCache(name, principal string, p profile) (source, error) {
	name = cmp.Or(name, os.Getenv("KRB5CCNAME"), defaultCache(p))
	kind, path, hasKind := strings.Cut(name, ":")
	switch {
	case !hasKind || filepath.IsAbs(name):
		return cache{path: name, principal: principal}, nil
	case kind == "FILE":
		return cache{path: path, principal: principal}, nil
	case kind == "DIR":
		file, namesFile := strings.CutPrefix(path, ":")
		return cache{path: file, isCollection: !namesFile, principal: principal}, nil
	}
	return nil, fmt.Errorf("the Kerberos ticket cache %s is of the type %s, and only FILE and DIR can be read; "+
		"set KRB5CCNAME=FILE:/tmp/krb5cc_%d and run kinit again, or use a keytab", name, kind, os.Getuid())
}

func defaultCache(p profile) string {
	name := p.value("default_ccache_name")
	if name == "" && runtime.GOOS == "darwin" {
		return "API:"
	}
	uid, username := strconv.Itoa(os.Getuid()), ""
	if current, err := user.Current(); err == nil {
		username = current.Username
	}
	return strings.NewReplacer(
		"%{uid}", uid, "%{USERID}", uid, "%{euid}", strconv.Itoa(os.Geteuid()), "%{username}", username, "%{TEMP}", os.TempDir(),
	).Replace(cmp.Or(name, "FILE:/tmp/krb5cc_%{uid}"))
}

func (c cache) noTicket(format string, args ...any) error {
	return fmt.Errorf("%w: the ticket cache %s %s; run kinit", ErrNoTicket, c.path, fmt.Sprintf(format, args...))
}

func (c cache) read() ([]byte, error) {
	path := c.path
	if c.isCollection {
		primary, _ := readFile(filepath.Join(c.path, "primary")) // without it, MIT's library uses tkt
		path = filepath.Join(c.path, cmp.Or(strings.TrimSpace(string(primary)), "tkt"))
	}
	content, err := readFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, c.noTicket("does not exist")
	case err != nil:
		return nil, fmt.Errorf("reading the Kerberos ticket cache: %w", err)
	}
	return content, nil
}

func (c cache) login(content []byte, _ *config.Config, now time.Time) (*ticket, error) {
	var parsed credentials.CCache
	if !decodes(parsed.Unmarshal, content) {
		return nil, c.noTicket("is empty or damaged")
	}
	name, realm := parsed.GetClientPrincipalName(), parsed.GetClientRealm()
	holder := name.PrincipalNameString() + "@" + realm
	entry, found := parsed.GetEntry(types.NewPrincipalName(nametype.KRB_NT_SRV_INST, "krbtgt/"+realm))
	t := &ticket{holder: credentials.NewFromPrincipalName(name, realm), key: entry.Key, end: entry.EndTime}
	t.renewFrom = renewalTime(entry.StartTime, entry.EndTime, entry.RenewTill)
	switch {
	case c.principal != "" && c.principal != holder:
		return nil, c.noTicket("is that of %s, not of %s", holder, c.principal)
	case !found || !decodes(t.Unmarshal, entry.Ticket):
		return nil, c.noTicket("has no ticket-granting ticket for %s", holder)
	case !now.Before(t.end):
		return nil, c.noTicket("has one for %s that expired at %s", holder, t.end.Format(time.RFC3339))
	}
	return t, nil
}
