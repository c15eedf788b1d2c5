package kdctest

import (
	"encoding/base64"
	"errors"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/spnego"
	"github.com/jcmturner/gokrb5/v8/types"
)

// Gate checks tokens before a handler as Aurora's filter does. A wrong or repeated one is refused.
// A request with none is passed on, so the handler must refuse the calls that need one.
type Gate struct {
	// Keytab has the key of HTTP/HOST, for the host by which the Gate is reached.
	Keytab string
	// Next gets each request with no token, and with the header X-Principal if it had one.
	Next http.Handler

	tokens sync.Map
}

func (g *Gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if header := r.Header.Get("Authorization"); header != "" {
		host, _, _ := net.SplitHostPort(r.Host)
		principal, err := g.verify(header, host)
		if err != nil {
			Challenge(w)
			return
		}
		r.Header.Del("Authorization")
		r.Header.Set("X-Principal", principal)
	}
	g.Next.ServeHTTP(w, r)
}

// Challenge answers as Aurora does when it wants a token.
func Challenge(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", "Negotiate")
	w.WriteHeader(http.StatusUnauthorized)
}

func (g *Gate) verify(header, host string) (principal string, _ error) {
	if _, seen := g.tokens.LoadOrStore(header, true); seen {
		return "", errors.New("the token has been used")
	}
	var outer spnego.SPNEGOToken
	var inner spnego.KRB5Token
	keys, keysErr := keytab.Load(g.Keytab)
	data, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(header, "Negotiate "))
	if err = errors.Join(err, keysErr, outer.Unmarshal(data)); err != nil {
		return "", err
	}
	if err := inner.Unmarshal(outer.NegTokenInit.MechTokenBytes); err != nil {
		return "", err
	}
	service := types.NewPrincipalName(0, "HTTP/"+host)
	if ok, err := inner.APReq.Verify(keys, 5*time.Minute, types.HostAddress{}, &service); !ok {
		return "", errors.Join(errors.New("the token is not valid"), err)
	}
	return inner.APReq.Ticket.DecryptedEncPart.CName.PrincipalNameString(), nil
}
