package cli

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/substorm-dev/substorm/internal/textfile"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/realis/kerberos"
)

// access is what it takes to use a cluster, besides its address. It holds no secret, and
// the state directory remembers it for the commands that take the cluster from a Framework.
type access struct {
	ObserverPort int    `json:"observerPort,omitempty"`
	Username     string `json:"username,omitempty"`
	PasswordFile string `json:"passwordFile,omitempty"`
	CA           string `json:"tlsCA,omitempty"`
	Cert         string `json:"tlsCert,omitempty"`
	Key          string `json:"tlsKey,omitempty"`

	// Kerberos is set if clusters.json asks for it. A Keytab or a Principal chooses it too.
	Kerberos  bool   `json:"kerberos,omitempty"`
	Keytab    string `json:"kerberosKeytab,omitempty"`
	Principal string `json:"kerberosPrincipal,omitempty"`
}

const passwordVariable = "SUBSTORM_PASSWORD"

// or fills in what is not set from what was remembered.
func (a access) or(remembered access) access {
	if a.Username == "" && a.PasswordFile == "" && a.Keytab == "" && a.Principal == "" {
		a.Kerberos, a.Keytab, a.Principal = a.Kerberos || remembered.Kerberos, remembered.Keytab, remembered.Principal
	}
	if a.usesKerberos() {
		remembered.Username, remembered.PasswordFile = "", ""
	}
	if a.Username == "" && a.PasswordFile == "" && os.Getenv(passwordVariable) == "" {
		a.PasswordFile = remembered.PasswordFile
	}
	// A user name with no password would only fail the commands that need neither.
	if a.PasswordFile != "" || os.Getenv(passwordVariable) != "" {
		a.Username = cmp.Or(a.Username, remembered.Username)
	}
	if a.Cert == "" && a.Key == "" {
		a.Cert, a.Key = remembered.Cert, remembered.Key
	}
	a.ObserverPort, a.CA = cmp.Or(a.ObserverPort, remembered.ObserverPort), cmp.Or(a.CA, remembered.CA)
	return a
}

func (a access) usesKerberos() bool { return a.Kerberos || a.Keytab != "" || a.Principal != "" }

// authenticate gives a client's configuration its credentials.
func (a access) authenticate(config *realis.Config) error {
	if !a.usesKerberos() {
		password, err := a.password()
		config.Username, config.Password = a.Username, realis.NewSecret(password)
		return err
	}
	if a.Username != "" || a.PasswordFile != "" {
		return usagef("this cluster is reached with Kerberos, so leave out --username and --password-file, and their variables")
	}
	authenticator, err := kerberos.New(kerberos.Config{Keytab: a.Keytab, Principal: a.Principal})
	if err != nil {
		return usageError{err}
	}
	config.Authorize = authenticator.Authorize
	return nil
}

// password returns the first line of the password file, or else the variable's value.
func (a access) password() (string, error) {
	password := os.Getenv(passwordVariable)
	if a.PasswordFile != "" {
		file, err := os.Open(a.PasswordFile)
		if err != nil {
			return "", usagef("--password-file: %w", err)
		}
		data, err := io.ReadAll(io.LimitReader(file, 64<<10))
		if err = errors.Join(err, file.Close()); err != nil {
			return "", usagef("--password-file: %w", err)
		}
		text, err := textfile.Decode(data)
		if err != nil {
			return "", usagef("--password-file: %s: %w", a.PasswordFile, err)
		}
		password, _, _ = strings.Cut(text, "\n")
	}
	switch {
	case a.Username != "" && password == "":
		return "", usagef("--username needs a password, in %s or in --password-file", passwordVariable)
	case a.Username == "" && password != "":
		return "", usagef("there is a password, but no --username")
	}
	return password, nil
}

func (d stateDir) accessFile(cluster string) string {
	return filepath.Join(d.clusters(), fmt.Sprintf("%.8x.json", sha256.Sum256([]byte(cluster))))
}

// recall returns nothing for a cluster of which nothing can be read; flags can say it all again.
func (d stateDir) recall(cluster string) access {
	var remembered access
	data, err := os.ReadFile(d.accessFile(cluster))
	if err != nil || json.Unmarshal(data, &remembered) != nil {
		return access{}
	}
	return remembered
}

// remember keeps the access to a remote cluster. The work does not depend on that, so a failure is a warning.
func (a *app) remember(dir stateDir, c cluster) {
	kept, before := c.access, dir.recall(c.name)
	hasLeftKerberos := before.Kerberos && c.entry != nil
	if !c.isRemote() || kept == (access{}) && !hasLeftKerberos {
		return
	}
	kept.Kerberos = kept.usesKerberos()
	kept.ObserverPort = cmp.Or(kept.ObserverPort, before.ObserverPort)
	for _, path := range []*string{&kept.PasswordFile, &kept.CA, &kept.Cert, &kept.Key, &kept.Keytab} {
		*path = lastingPath(*path)
	}
	err := os.MkdirAll(dir.clusters(), 0o700)
	if err == nil {
		err = replaceFile(dir.accessFile(c.name), func(w io.Writer) error { return printJSON(w, kept) })
	}
	if err != nil {
		a.warnf("later commands will need this cluster's flags again: %v", err)
	}
}

// lastingPath returns a path that a later command can use, or "". A pipe, such as a shell's <(...), has none.
func lastingPath(path string) string {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() && !info.IsDir() {
		return ""
	}
	absolute, _ := filepath.Abs(path) // empty if it fails
	return absolute
}
