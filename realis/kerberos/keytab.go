package kerberos

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"
)

// keytabFile has the long-term keys of a principal, with which it can log in at any time.
type keytabFile struct{ path, principal string }

func newKeytab(path, principal string) (source, error) {
	k := keytabFile{path, principal}
	content, err := k.read()
	if err != nil {
		return nil, err
	}
	keys, err := k.keys(content)
	if err != nil {
		return nil, err
	}
	k.principal = keys.Entries[0].Principal.String() // so that a changed file cannot change who we are
	return k, nil
}

func (k keytabFile) read() ([]byte, error) {
	content, err := readFile(k.path)
	if err != nil {
		return nil, fmt.Errorf("reading the Kerberos keytab: %w", err)
	}
	return content, nil
}

// keys returns the principal's keys of the latest version. There is at least one.
func (k keytabFile) keys(content []byte) (*keytab.Keytab, error) {
	all := keytab.New()
	if !decodes(all.Unmarshal, content) || len(all.Entries) == 0 {
		return nil, fmt.Errorf("%s is not a Kerberos keytab, or is empty or damaged", k.path)
	}
	versions := map[string]uint32{}
	for _, e := range all.Entries {
		versions[e.Principal.String()] = max(versions[e.Principal.String()], e.KVNO)
	}
	principal, principals := k.principal, slices.Sorted(maps.Keys(versions))
	switch {
	case principal == "" && len(principals) > 1:
		return nil, fmt.Errorf("the keytab %s has several principals, so name one: %s", k.path, strings.Join(principals, ", "))
	case principal == "":
		principal = principals[0]
	case !slices.Contains(principals, principal):
		return nil, fmt.Errorf("the keytab %s has no key of %s, only of %s", k.path, principal, strings.Join(principals, ", "))
	}
	own := keytab.New()
	for _, e := range all.Entries {
		if e.Principal.String() == principal && e.KVNO == versions[principal] && slices.Contains(encryptionTypes, e.Key.KeyType) {
			own.Entries = append(own.Entries, e)
		}
	}
	if len(own.Entries) == 0 {
		return nil, fmt.Errorf("the keytab %s has no AES key of %s, and other kinds are not supported", k.path, principal)
	}
	return own, nil
}

func (k keytabFile) login(content []byte, settings *config.Config, _ time.Time) (*ticket, error) {
	keys, err := k.keys(content)
	if err != nil {
		return nil, err
	}
	// The KDC answers with the first kind of key that it has too. The other kinds are for the session's key.
	var held []int32
	for _, e := range keys.Entries {
		held = append(held, e.Key.KeyType)
	}
	others := slices.DeleteFunc(slices.Clone(encryptionTypes), func(kind int32) bool { return slices.Contains(held, kind) })
	settings.LibDefaults.DefaultTktEnctypeIDs = slices.Concat(held, others)
	principal := keys.Entries[0].Principal
	holder := credentials.New(strings.Join(principal.Components, "/"), principal.Realm)
	request, err := messages.NewASReqForTGT(principal.Realm, settings, holder.CName())
	if err != nil {
		return nil, err
	}
	// With FAST, gokrb5 refuses the replies of Active Directory.
	kdc := client.NewWithKeytab(holder.UserName(), principal.Realm, keys, settings, client.DisablePAFXFAST(true))
	reply, err := kdc.ASExchange(principal.Realm, request, 0)
	if err != nil {
		return nil, fmt.Errorf("logging in to Kerberos as %s with the keytab %s: %s", k.principal, k.path, rootCause(err))
	}
	return ticketOf(holder, &reply.KDCRepFields), nil
}
