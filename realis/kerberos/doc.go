// Package kerberos authenticates a [realis.Client] with SPNEGO, as a scheduler with
// -http_authentication_mechanism=NEGOTIATE demands. It is pure Go, and reads MIT's files.
//
// Give [Authenticator.Authorize] to the client as its Config.Authorize. Each request to a scheduler then gets a
// new token for the service HTTP/HOST, where HOST is that scheduler's own name, as with Aurora's Python client.
//
// As with MIT's library, HOST is first looked up in DNS, forwards and then in reverse, unless
// dns_canonicalize_hostname or rdns in krb5.conf turns that off. The value fallback counts as off. Aurora gives
// permissions to the principal's name without its realm. It does not prove its own identity in return, and a
// token does not protect the request, so use HTTPS on a network that you do not trust.
//
// # Renewal
//
// The cache or the keytab is read for every request, so kinit, kdestroy and a new keytab take effect at once. A
// keytab logs in again by itself. A renewable ticket is renewed by the first request after the middle of its
// life. The renewal stays in memory, since this package never writes the cache. A scheduler's ticket is
// replaced every ten minutes, and while the KDC is down the old one serves until it expires.
//
// Without a valid ticket nothing is sent, not even a read. The call fails with [realis.ErrUnavailable] and
// [realis.ErrAuth], and with [ErrNoTicket] if kinit would help.
//
// # What is supported
//
//   - Ticket caches of the types FILE and DIR work. KEYRING, KCM and macOS's API do not.
//   - AES keys work. RC4, DES and Camellia do not.
//   - The KDC is found by kdc in the section realms, or in DNS unless dns_lookup_kdc is off. A proxy over HTTPS
//     does not work.
//   - A scheduler's realm must trust yours directly. It is found by the section domain_realm or the KDC's
//     referral, and not by capaths.
//
// Of krb5.conf's other settings, only default_realm, default_ccache_name, udp_preference_limit, include and
// includedir are read.
package kerberos
