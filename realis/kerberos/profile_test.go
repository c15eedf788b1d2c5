package kerberos

import (
	"context"
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/jcmturner/gokrb5/v8/config"
)

func TestAConfigurationIsReadWithItsIncludedFiles(t *testing.T) {
	p, err := loadProfile("testdata/missing.conf:testdata/krb5.conf")
	if err != nil {
		t.Fatal(err)
	}
	settings := p.settings()
	if diff := cmp.Diff([]config.Realm{{Realm: "SUBSTORM.TEST", KDC: []string{"127.0.0.1:8888", "[::1]:88"}}}, settings.Realms); diff != "" {
		t.Error(diff)
	}
	if own, other := p.value("default_realm"), settings.ResolveRealm("aurora.other.test"); own != "SUBSTORM.TEST" || other != "OTHER.TEST" {
		t.Errorf("the default realm is %q, and the other domain's is %q", own, other)
	}
	if defaults := settings.LibDefaults; defaults.DNSLookupKDC || defaults.UDPPreferenceLimit != 1 {
		t.Errorf("got %+v", defaults)
	}
}

// zone stands for DNS, and has the answer to each question.
type zone map[string]string

func (z zone) LookupCNAME(_ context.Context, host string) (string, error) {
	if name, found := z["CNAME "+host]; found {
		return name, nil
	}
	return "", errors.New("no such host")
}

func (z zone) LookupHost(_ context.Context, host string) ([]string, error) { return z.all("A " + host) }

func (z zone) LookupAddr(_ context.Context, address string) ([]string, error) {
	return z.all("PTR " + address)
}

func (z zone) all(question string) ([]string, error) {
	if answer, found := z[question]; found {
		return []string{answer}, nil
	}
	return nil, errors.New("no such host")
}

func TestAHostIsNamedAsMITsLibraryWould(t *testing.T) {
	dns := zone{"CNAME alias": "Forward.test.", "A alias": "127.0.0.2", "PTR 127.0.0.2": "reverse.test."}
	for _, tc := range []struct{ setting, value, host, want string }{
		{"rdns", "true", "alias", "reverse.test"},
		{"rdns", "false", "alias", "forward.test"},
		{"rdns", "true", "unknown", "unknown"},
		{"dns_canonicalize_hostname", "false", "alias", "alias"},
		{"dns_canonicalize_hostname", "fallback", "alias", "alias"},
	} {
		if got := canonicalName(dns, profile{{"libdefaults", "", tc.setting}: {tc.value}}, tc.host); got != tc.want {
			t.Errorf("%+v: got %q", tc, got)
		}
	}
}
