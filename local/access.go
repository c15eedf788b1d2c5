package local

import (
	"net/http"
	"net/url"

	"github.com/substorm-dev/substorm/internal/owner"
)

// turnAwayStranger refuses a request, and reports that it did, unless the scheduler is
// open, or the request has an account's credentials or comes from the scheduler's own Unix user.
func (s *Scheduler) turnAwayStranger(w http.ResponseWriter, r *http.Request) bool {
	if s.config.Open || s.memory != nil || s.accountOf(r) != nil {
		return false
	}
	owned, err := owner.Sent(r)
	if owned {
		return false
	}
	w.Header().Set("Connection", "close")
	switch {
	case err != nil:
		s.logger.Warn("cannot tell which user has connected, so the request is refused unless it has credentials", "error", err)
		http.Error(w, "The embedded scheduler cannot tell which user has connected.", http.StatusServiceUnavailable)
	case s.hasUsers:
		challenge(w)
	default:
		http.Error(w, "The embedded scheduler serves only the Unix user who started it.", http.StatusForbidden)
	}
	return true
}

// forgery says what shows that a web page made the request, if anything does.
// A page names its origin in a write, and can read a reply only by pointing its
// own host name at this machine.
func forgery(r *http.Request) string {
	origin, site := r.Header.Values("Origin"), r.Header.Get("Sec-Fetch-Site")
	switch {
	case !isLoopback((&url.URL{Host: r.Host}).Hostname()):
		return "a Host that is not a loopback address"
	case len(origin) > 1 || len(origin) == 1 && origin[0] != "http://"+r.Host:
		return "a foreign Origin"
	case site == "cross-site" || site == "same-site":
		return "a request from another site"
	}
	return ""
}
