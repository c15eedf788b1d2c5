package cli_test

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/internal/testkit/kdctest"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

// kerberized names in clusters.json, as "secure", a simulated scheduler that takes writes only with a token.
// serve starts its server, with or without TLS. The certificate, if there is one, is in ca.pem.
func (m *machine) kerberized(serviceKeys string, serve func(http.Handler) *httptest.Server) (address string, client *realis.Client) {
	scheduler, client := localtest.New(m, local.Config{Simulate: true, Open: true})
	behind, err := url.Parse(scheduler.URL())
	m.must(err)
	proxy := httputil.NewSingleHostReverseProxy(behind)
	gate := serve(&kdctest.Gate{Keytab: serviceKeys, Next: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Principal") != "" {
			proxy.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", "Negotiate")
		denying("Cron", http.StatusUnauthorized, proxy).ServeHTTP(w, r)
	})})
	m.Cleanup(gate.Close)
	if certificate := gate.Certificate(); certificate != nil {
		m.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})))
	}
	m.must(os.Mkdir(filepath.Join(m.dir, "etc"), 0o700))
	m.write("etc/clusters.json", fmt.Sprintf(`[{"name": "secure", "scheduler_uri": %q, "auth_mechanism": "KERBEROS"}]`, gate.URL))
	return gate.URL, client
}

func TestKerberosSaysWhatIsMissing(t *testing.T) {
	slow.Test(t)
	m := newMachine(t)
	address, _ := m.kerberized("", httptest.NewServer)
	m.write("krb5.conf", "[libdefaults]\ndns_lookup_kdc = false\ndns_canonicalize_hostname = false\n")
	m.env = append(m.env, "KRB5_CONFIG=krb5.conf", "KRB5CCNAME=tickets")
	job := m.spec("job", 1, "true")
	m.start("run", job, "--cluster", "secure").exits(3).says(`tickets does not exist; run kinit$`)
	m.start("doctor", "--cluster", "secure").says(`run kinit`)
	m.start("run", job, "--cluster", address).exits(3).says(`give --kerberos-principal or --kerberos-keytab, or auth_mechanism KERBEROS`)
	m.start("run", job, "--cluster", "secure", "--username", "me").exits(2).says(`leave out --username`)
	m.start("run", job, "--cluster", address, "--kerberos-keytab", "krb5.conf").exits(2).says(`not a Kerberos keytab`)
	m.start("run", job, "--kerberos-keytab", "keytab").exits(2).says(`--kerberos-keytab is for reaching a cluster`)
	m.env = append(m.env, "KRB5CCNAME=KCM:")
	m.start("run", job, "--cluster", "secure").exits(2).says(`set KRB5CCNAME=FILE:\S+ and run kinit again`)
}

func TestPlainJobsWithKerberosOverTLS(t *testing.T) {
	slow.Test(t)
	kdc, m := kdctest.Start(t), newMachine(t)
	keytab, cache := kdc.Add("tester", "HTTP/127.0.0.1"), filepath.Join(m.dir, "tickets")
	address, _ := m.kerberized(keytab, httptest.NewTLSServer)
	m.env = append(m.env, "KRB5_CONFIG="+kdc.ConfigFile, "KRB5CCNAME=FILE:"+cache)
	m.write("job.yaml", "{role: tester, environment: test, name: web, instances: 2, cpu: 0.1, ram: 16, disk: 16, thermos: [{name: main, cmd: 'true'}]}")
	m.write("australis.yml", "{scheduler: "+address+", caCertsPath: ca.pem}")
	m.write("bare.yml", "{scheduler: '"+strings.TrimPrefix(address, "https://")+"', caCertsPath: ca.pem}")
	aurora := func(line string) *process { return m.start(strings.Fields("aurora " + line)...) }

	aurora("job create job.yaml --cluster secure").exits(3).says(`run kinit`)
	kdc.Kinit("tester", keytab, cache, time.Hour)
	aurora("job create job.yaml --cluster secure").exits(3).says(`certificate`)
	aurora("job create job.yaml --cluster secure --tls-ca ca.pem --no-wait").exits(0).says(`Created`)
	aurora("job status tester --cluster secure --tls-ca ca.pem --username me").exits(2).says(`leave out --username`)

	m.must(os.Remove(cache))
	kill := "job kill tester/test/web --all --kerberos-principal tester --kerberos-keytab " + keytab
	aurora(kill + " --config bare.yml").exits(2).says(`begin it with https://`)
	aurora(kill + " --config australis.yml").exits(0).says(`Killing`)
}

func TestServePausesWithoutATicketAndRecovers(t *testing.T) {
	slow.Test(t)
	kdc, m := kdctest.Start(t), newMachine(t)
	keytab, cache := kdc.Add("tester", "HTTP/127.0.0.1"), filepath.Join(m.dir, "tickets")
	_, client := m.kerberized(keytab, httptest.NewServer)
	m.env = append(m.env, "KRB5_CONFIG="+kdc.ConfigFile, "KRB5CCNAME=FILE:"+cache)
	wantTasks := func(all, active int) {
		m.until(fmt.Sprint(all, " tasks, of which ", active, " are active"), func() bool {
			tasks, err := client.Tasks(t.Context(), realis.Query{Role: "tester"})
			m.must(err)
			running, err := client.Tasks(t.Context(), realis.Query{Role: "tester", Statuses: realis.ActiveStatuses()})
			m.must(err)
			return len(tasks) == all && len(running) == active
		})
	}
	kdc.Kinit("tester", keytab, cache, time.Hour)
	serve, health := m.serve("--cluster", "secure")
	m.start("submit", m.spec("first", 1, "true")).exits(0)
	wantTasks(1, 1)

	m.must(os.Remove(cache))
	m.start("submit", m.spec("second", 1, "true")).exits(0)
	m.until("both to pause", func() bool {
		return strings.Contains(m.status("first").Paused, "run kinit") && strings.Contains(m.status("second").Paused, "run kinit")
	})
	m.serves(health+"/readyz", http.StatusServiceUnavailable)
	kdc.Kinit("tester", keytab, cache, time.Hour)
	wantTasks(2, 2)
	m.serves(health+"/readyz", http.StatusOK)

	// With no controller, a command finds in the state directory that the cluster wants Kerberos.
	serve.kill()
	m.start("stop", "first").exits(0)
	m.must(os.Remove(cache))
	m.start("stop", "second", "--kerberos-keytab", keytab, "--kerberos-principal", "tester").exits(0)
	wantTasks(2, 0)
}
