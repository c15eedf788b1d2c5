package kerberos

import "time"

// Advance moves an Authenticator's clock ahead. That of a real KDC cannot be moved.
func (a *Authenticator) Advance(d time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	before := a.now
	a.now = func() time.Time { return before().Add(d) }
}

// Settle waits until the KDC is not being asked.
func (a *Authenticator) Settle() {
	var pending []chan struct{}
	a.mu.Lock()
	for _, h := range a.hosts {
		if h.asking != nil {
			pending = append(pending, h.asking)
		}
	}
	a.mu.Unlock()
	for _, asking := range pending {
		<-asking
	}
}
