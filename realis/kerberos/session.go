package kerberos

import (
	"sync/atomic"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
)

// A session lasts for as long as a source's file has the same content.
type session struct {
	source  source
	content []byte
	// renewed is the latest renewal of the file's ticket, if there has been one. It is kept only here.
	renewed atomic.Pointer[ticket]
}

// grantingTicket logs in, and renews a ticket that is past the middle of its life. If that fails, the old one serves until it expires.
func (s *session) grantingTicket(settings *config.Config, now time.Time) (t *ticket, err error) {
	if t = s.renewed.Load(); t == nil || !now.Before(t.end) {
		t, err = s.source.login(s.content, settings, now)
	}
	if err != nil || t.renewFrom.IsZero() || now.Before(t.renewFrom) {
		return t, err
	}
	realm := t.holder.Realm()
	kdc := client.NewWithPassword(t.holder.UserName(), realm, "", settings)
	defer kdc.Destroy()
	if _, reply, failure := kdc.TGSREQGenerateAndExchange(t.SName, realm, t.Ticket, t.key, true); failure == nil {
		t = ticketOf(t.holder, &reply.KDCRepFields)
		s.renewed.Store(t)
	}
	return t, nil
}
