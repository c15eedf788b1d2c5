package taskapi

import (
	"cmp"
	"net"
	"net/url"
	"testing"
)

// An advertised address goes into every task's script and requests, so it must be no more than a host and a port.
func FuzzAdvertise(f *testing.F) {
	for _, seed := range []string{"a.b:080", "[::1]:1", "::1", ":0", "0.0.0.0", "a b", "fe80::1%eth0", "[fe80::1%a/ b]:1", "::1%]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		a, err := parseAdvertise(text)
		if err != nil || a.host == "" {
			return
		}
		endpoint := net.JoinHostPort(a.host, cmp.Or(a.port, "1"))
		if u, err := url.Parse((&url.URL{Scheme: "http", Host: endpoint}).String()); err != nil || u.Hostname() != a.host {
			t.Fatalf("%q in a URL is %v, %v", endpoint, u, err)
		}
		if again, err := parseAdvertise(endpoint); err != nil || again != (address{a.host, cmp.Or(a.port, "1")}) {
			t.Fatalf("%q is read as %v, %v", endpoint, again, err)
		}
	})
}
