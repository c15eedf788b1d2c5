// Package kdctest runs MIT's Kerberos KDC on loopback for tests.
//
// Without its programs the test is skipped, unless SUBSTORM_TEST_REQUIRE_KDC is 1: then it fails.
package kdctest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/internal/testkit/orphan"
)

// Realm is the realm of every KDC.
const Realm = "SUBSTORM.TEST"

// KDC is one realm and its server. Its methods are for the test's own goroutine.
type KDC struct {
	// ConfigFile is a krb5.conf that names the server, and makes no DNS look-up.
	ConfigFile string

	t        testing.TB
	dir      string
	address  string
	programs map[string]string
	server   *exec.Cmd // nil while stopped
}

// Start returns a KDC with no users, which stops with the test. Its tickets last for up to 10 hours.
func Start(t testing.TB) *KDC {
	t.Helper()
	k := &KDC{t: t, dir: t.TempDir(), programs: map[string]string{}}
	for _, name := range []string{"krb5kdc", "kdb5_util", "kadmin.local", "kinit"} {
		path, err := exec.LookPath(name)
		if err != nil {
			path, err = exec.LookPath("/usr/sbin/" + name)
		}
		if err != nil && os.Getenv("SUBSTORM_TEST_REQUIRE_KDC") == "1" {
			t.Fatalf("a KDC is required: %v", err)
		} else if err != nil {
			t.Skipf("this test needs MIT's KDC (apt-get install krb5-kdc krb5-admin-server krb5-user): %v", err)
		}
		k.programs[name] = path
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	k.must(err)
	k.must(listener.Close())
	k.address, k.ConfigFile = listener.Addr().String(), filepath.Join(k.dir, "krb5.conf")
	k.must(os.WriteFile(k.ConfigFile, fmt.Appendf(nil, profile, Realm, k.address, k.dir), 0o600))
	k.run("kdb5_util", "create", "-s", "-P", "master")
	t.Cleanup(k.Stop)
	k.Resume()
	return k
}

// profile serves the server and its clients alike. Its arguments are the realm, the address and the directory.
const profile = `[libdefaults]
default_realm = %[1]s
dns_lookup_kdc = false
dns_lookup_realm = false
dns_uri_lookup = false
dns_canonicalize_hostname = false
rdns = false
[realms]
%[1]s = {
  kdc = %[2]s
  kdc_listen = %[2]s
  kdc_tcp_listen = %[2]s
  database_name = %[3]s/principals
  key_stash_file = %[3]s/stash
  max_life = 10h
  max_renewable_life = 7d
  supported_enctypes = aes256-cts:normal aes128-cts:normal
}
[logging]
kdc = FILE:%[3]s/log
default = FILE:%[3]s/admin.log
`

func (k *KDC) must(err error) {
	k.t.Helper()
	if err != nil {
		k.t.Fatal(err)
	}
}

func (k *KDC) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(k.programs[name], args...)
	cmd.Env = []string{"KRB5_CONFIG=" + k.ConfigFile, "KRB5_KDC_PROFILE=" + os.DevNull}
	return cmd
}

func (k *KDC) run(name string, args ...string) {
	k.t.Helper()
	if out, err := k.command(name, args...).CombinedOutput(); err != nil {
		k.t.Fatalf("%s %v: %v\n%s", name, args, err, out)
	}
}

// Resume starts a server that is stopped.
func (k *KDC) Resume() {
	k.t.Helper()
	before := k.count("commencing operation")
	server := k.command("krb5kdc", "-n")
	orphan.Prevent(server)
	k.must(server.Start())
	k.server = server
	for deadline := time.Now().Add(time.Minute); k.count("commencing operation") == before; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			k.t.Fatalf("the KDC has not started:\n%s", k.log())
		}
	}
}

// Stop kills the server. It does nothing to a stopped one.
func (k *KDC) Stop() {
	if k.server != nil {
		_, _ = k.server.Process.Kill(), k.server.Wait() // the latter reports the kill
		k.server = nil
	}
}

func (k *KDC) log() string {
	text, _ := os.ReadFile(filepath.Join(k.dir, "log")) // the server makes it
	return string(text)
}

func (k *KDC) count(text string) int { return strings.Count(k.log(), text) }

// Logins counts the ticket-granting tickets that have been issued.
func (k *KDC) Logins() int { return k.count(" for krbtgt/") - k.count("NEEDED_PREAUTH") }

// Add makes principals that need pre-authentication, and returns a keytab with their keys.
func (k *KDC) Add(principals ...string) (keytab string) {
	k.t.Helper()
	keytab = filepath.Join(k.t.TempDir(), "keytab")
	for _, principal := range principals {
		k.run("kadmin.local", "addprinc", "-nokey", "+requires_preauth", principal)
		k.Rekey(principal, keytab)
	}
	return keytab
}

// Rekey gives a principal new keys, and adds them to a keytab. The options are those of kadmin's ktadd.
func (k *KDC) Rekey(principal, keytab string, options ...string) {
	k.t.Helper()
	k.run("kadmin.local", append(append([]string{"ktadd", "-k", keytab}, options...), principal)...)
}

// Kinit puts a principal's ticket in a cache. The options are kinit's.
func (k *KDC) Kinit(principal, keytab, cache string, life time.Duration, options ...string) {
	k.t.Helper()
	k.run("kinit", append(options, "-k", "-t", keytab, "-c", cache, "-l", fmt.Sprint(int(life.Seconds()), "s"), principal)...)
}
