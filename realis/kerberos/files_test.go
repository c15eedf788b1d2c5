package kerberos_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/keytab"

	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/realis/kerberos"
)

// The tests in this file need no KDC.

const offline = "testdata/krb5.conf"

func writeFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// weakKeytab has RC4 keys, which cost nothing to make.
func weakKeytab(t *testing.T, names ...string) string {
	keys := keytab.New()
	for _, name := range names {
		check(t, keys.AddEntry(name, "SUBSTORM.TEST", "password", time.Now(), 1, etypeID.RC4_HMAC))
	}
	content, err := keys.Marshal()
	check(t, err)
	return string(content)
}

func TestNewNamesWhatIsWrong(t *testing.T) {
	t.Setenv("KRB5CCNAME", "")
	t.Setenv("KRB5_CONFIG", offline)
	one, two := weakKeytab(t, "alice"), weakKeytab(t, "alice", "bob")
	loop := writeFile(t, "")
	check(t, os.WriteFile(loop, []byte("include "+loop), 0o600))
	for want, config := range map[string]kerberos.Config{
		fmt.Sprintf("KEYRING:persistent:%d is of the type KEYRING", os.Getuid()): {},
		"set KRB5CCNAME=FILE:":                          {Cache: "KCM:"},
		"not both":                                      {Cache: "a", Keytab: "b"},
		"no such file":                                  {Keytab: "testdata/missing"},
		"not a regular file":                            {Keytab: "testdata"},
		"not a Kerberos keytab":                         {Keytab: offline},
		"or is empty or damaged":                        {Keytab: writeFile(t, one[:len(one)-6])},
		"name one: alice@SUBSTORM.TEST, bob@":           {Keytab: writeFile(t, two)},
		"no key of bob@SUBSTORM.TEST, only of alice":    {Keytab: writeFile(t, one), Principal: "bob"},
		"no AES key":                                    {Keytab: writeFile(t, one)},
		"write it as NAME@REALM":                        {ConfigFile: writeFile(t, ""), Principal: "bob"},
		"configuration testdata/missing does not exist": {ConfigFile: "testdata/missing"},
		"line 2 is not NAME = VALUE":                    {ConfigFile: writeFile(t, "[realms]\n}\n")},
		"levels deep":                                   {ConfigFile: loop},
	} {
		_, err := kerberos.New(config)
		if wantError(t, err, want, realis.ErrInvalid); strings.ContainsRune(err.Error(), 0) {
			t.Errorf("the error quotes a keytab: %q", err)
		}
	}
}

func TestWithNoTicketNothingIsSent(t *testing.T) {
	s := newScheduler(t, "")
	for want, cache := range map[string]string{
		"does not exist; run kinit":      "FILE:testdata/missing",
		"testdata does not exist":        "DIR:testdata",
		"is empty or damaged; run kinit": writeFile(t, ""),
		"damaged":                        writeFile(t, "\x05\x04\x00\x0c\x00\x01"),
	} {
		t.Setenv("KRB5CCNAME", cache)
		client, _ := connect(t, realis.Config{Cluster: s.url}, kerberos.Config{ConfigFile: offline})
		wantError(t, write(t, client), want, kerberos.ErrNoTicket, realis.ErrAuth, realis.ErrUnavailable)
	}
	s.wantCallers()
}

func TestAnObserverGetsNoTokenEvenAtASchedulersAddress(t *testing.T) {
	s := newScheduler(t, "")
	client, _ := connect(t, realis.Config{Cluster: s.url, ObserverURL: s.url}, kerberos.Config{ConfigFile: offline, Cache: "testdata/missing"})
	_, err := client.Sandbox("agent", "task").ReadFile(t.Context(), "out", 0, 0)
	wantError(t, err, "has no file", realis.ErrNotFound)
	s.wantCallers("")
}
