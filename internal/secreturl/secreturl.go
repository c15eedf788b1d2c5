// Package secreturl finds the secrets in an address. It parses nothing as a URL, since
// programs take addresses that are not valid ones.
package secreturl

import "strings"

// HasPassword reports whether a value is an address with credentials. Only for SSH is a user's name alone no secret.
func HasPassword(value string) bool {
	scheme, address, found := strings.Cut(value, "://")
	if !found {
		scheme, address = "", value
	}
	at := strings.LastIndex(address, "@")
	if at < 0 || strings.HasPrefix(address, "/") {
		return false
	}
	return scheme != "ssh" || strings.Contains(address[:at], ":")
}

// Redact returns a URL for a message: without its credentials, and without its query, which may be a signature.
func Redact(url string) string {
	scheme, address, found := strings.Cut(url, "://")
	if !found || scheme == "file" {
		return url
	}
	address, _, hasQuery := strings.Cut(address, "?")
	authority, _, _ := strings.Cut(address, "/")
	if at := strings.LastIndex(authority, "@"); at >= 0 {
		address = "..." + address[at:]
	}
	if hasQuery {
		address += "?..."
	}
	return scheme + "://" + address
}
