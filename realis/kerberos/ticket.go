package kerberos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/krberror"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/spnego"
	"github.com/jcmturner/gokrb5/v8/types"
)

// A ticket lets its holder use one service: a scheduler, or a realm's KDC.
type ticket struct {
	messages.Ticket
	holder *credentials.Credentials
	key    types.EncryptionKey
	end    time.Time
	// renewFrom is the middle of its life, or zero if renewing it would gain nothing.
	renewFrom time.Time
}

func renewalTime(start, end, renewableUntil time.Time) time.Time {
	if !renewableUntil.After(end) {
		return time.Time{}
	}
	return start.Add(end.Sub(start) / 2)
}

func ticketOf(holder *credentials.Credentials, reply *messages.KDCRepFields) *ticket {
	part := &reply.DecryptedEncPart
	return &ticket{reply.Ticket, holder, part.Key, part.EndTime, renewalTime(cmp.Or(part.StartTime, part.AuthTime), part.EndTime, part.RenewTill)}
}

// newToken returns a SPNEGO token. A scheduler takes each only once.
func (t *ticket) newToken() ([]byte, error) {
	offer, err := spnego.NewNegTokenInitKRB5(&client.Client{Credentials: t.holder}, t.Ticket, t.key)
	if err != nil {
		return nil, err
	}
	return (&spnego.SPNEGOToken{Init: true, NegTokenInit: offer}).Marshal()
}

// getTicket logs in, and asks the KDC for a scheduler's ticket.
func getTicket(from *session, p profile, host string, now time.Time) (_ *ticket, err error) {
	defer func() {
		if recover() != nil { // as gokrb5 does on some malformed messages
			err = errors.New("the reply of Kerberos's KDC cannot be read")
		}
	}()
	settings := p.settings()
	granting, err := from.grantingTicket(settings, now)
	if err != nil {
		return nil, err
	}
	settings.LibDefaults.Canonicalize = true // or a KDC would not refer us to the scheduler's realm
	own := granting.holder.Realm()
	kdc := client.NewWithPassword(granting.holder.UserName(), own, "", settings)
	defer kdc.Destroy() // a referral to another realm starts a goroutine

	host = canonicalName(net.DefaultResolver, p, host)
	realm := cmp.Or(settings.ResolveRealm(host), own)
	if realm != own {
		if granting, err = granting.exchange(kdc, "krbtgt/"+realm, own); err != nil {
			return nil, err
		}
	}
	return granting.exchange(kdc, "HTTP/"+host, realm)
}

// exchange shows a ticket-granting ticket to a realm's KDC, and gets a ticket for a service.
func (t *ticket) exchange(kdc *client.Client, service, realm string) (*ticket, error) {
	name := types.NewPrincipalName(nametype.KRB_NT_SRV_INST, service)
	_, reply, err := kdc.TGSREQGenerateAndExchange(name, realm, t.Ticket, t.key, false)
	switch {
	case err == nil:
		return ticketOf(t.holder, &reply.KDCRepFields), nil
	case strings.Contains(err.Error(), "KDC_ERR_S_PRINCIPAL_UNKNOWN"): // gokrb5 keeps only the text of the KDC's error
		return nil, fmt.Errorf("the KDC knows no Kerberos service %s@%s; reach the scheduler by the host name in its -kerberos_server_principal", service, realm)
	}
	return nil, fmt.Errorf("getting a Kerberos ticket for %s@%s: %s", service, realm, rootCause(err))
}

// rootCause leaves out gokrb5's account of its own layers.
func rootCause(err error) string {
	if layered, ok := errors.AsType[krberror.Krberror](err); ok && len(layered.EText) > 0 {
		return strings.TrimPrefix(layered.EText[len(layered.EText)-1], layered.RootCause+": ")
	}
	return err.Error()
}

type resolver interface {
	LookupCNAME(ctx context.Context, host string) (string, error)
	LookupHost(ctx context.Context, host string) ([]string, error)
	LookupAddr(ctx context.Context, address string) ([]string, error)
}

// canonicalName returns the name that MIT's library would put in a host's principal. A look-up that fails changes nothing.
func canonicalName(dns resolver, p profile, host string) string {
	if !p.isOn("dns_canonicalize_hostname") {
		return host
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	name := host
	if net.ParseIP(host) == nil {
		if canonical, err := dns.LookupCNAME(ctx, host); err == nil {
			name = canonical
		}
	}
	if p.isOn("rdns") {
		if addresses, _ := dns.LookupHost(ctx, host); len(addresses) > 0 {
			if names, _ := dns.LookupAddr(ctx, addresses[0]); len(names) > 0 {
				name = names[0]
			}
		}
	}
	return strings.ToLower(strings.TrimSuffix(name, "."))
}
