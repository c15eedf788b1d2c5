package local

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/apache/thrift/lib/go/thrift"

	"github.com/substorm-dev/substorm/local/internal/cluster"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/realis/aurora"
)

func checkUsers(users []User) error {
	for i, u := range users {
		switch {
		case u.Name == "" || strings.Contains(u.Name, ":"):
			return badConfig("Users[%d] needs a name without a colon", i)
		case u.password() == "":
			return badConfig("user %q has no password", u.Name)
		case slices.ContainsFunc(users[:i], func(other User) bool { return other.Name == u.Name }):
			return badConfig("user %q is listed twice", u.Name)
		}
	}
	return nil
}

// account is a user in a form that no way of printing can give away.
type account struct {
	name     string
	roles    []string
	password realis.Secret
	digest   [sha256.Size]byte
}

// accounts gives a scheduler that is neither open nor given users its owner.
func (c Config) accounts() (accounts []*account) {
	users := c.Users
	if !c.Open && len(users) == 0 {
		users = []User{{Name: "owner", Password: rand.Text()}}
	}
	for _, u := range users {
		accounts = append(accounts, &account{u.Name, slices.Clone(u.Roles), realis.NewSecret(u.password()), sha256.Sum256([]byte(u.password()))})
	}
	return accounts
}

// anyone is the user of a scheduler that asks for no credentials, under Aurora's name for it.
var anyone = &account{name: "UNSECURE"}

// authenticate returns the user who sent r, or nil for a request that may only read.
// Where credentials are asked for, wrong ones are refused even for a read, as on Aurora.
func (s *Scheduler) authenticate(r *http.Request) (user *account, valid bool) {
	if user = s.accountOf(r); user != nil {
		return user, true
	}
	if !s.asksForCredentials() {
		return anyone, true
	}
	_, _, given := r.BasicAuth()
	return nil, !given
}

// asksForCredentials is false where getting past turnAwayStranger is proof enough. A connection in memory has no user.
func (s *Scheduler) asksForCredentials() bool {
	return s.hasUsers || s.config.InMemory && !s.config.Open
}

// accountOf returns the account whose credentials r carries, or nil.
func (s *Scheduler) accountOf(r *http.Request) *account {
	name, password, _ := r.BasicAuth()
	offered := sha256.Sum256([]byte(password))
	for _, a := range s.accounts {
		if subtle.ConstantTimeCompare(offered[:], a.digest[:]) == 1 && a.name == name {
			return a
		}
	}
	return nil
}

func challenge(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", `BASIC realm="Apache Aurora Scheduler"`)
	w.WriteHeader(http.StatusUnauthorized)
}

// authorize returns the refusal of a call that its user may not make, if it is one.
func (c *call) authorize() *aurora.Response {
	if c.access == read || c.user == anyone {
		return nil
	}
	confined := len(c.user.roles) > 0
	if c.access == admin {
		if confined {
			return cluster.Answer(aurora.ResponseCode_AUTH_FAILED, "Subject %s lacks permission to call %s.", c.user.name, c.name)
		}
		return nil
	}
	key := subject(c.args)
	switch {
	case !cluster.ValidKey(key):
		return cluster.Answer(aurora.ResponseCode_INVALID_REQUEST, "Missing or invalid job key from request.")
	case confined && !slices.Contains(c.user.roles, key.Role):
		return cluster.Answer(aurora.ResponseCode_AUTH_FAILED, "Subject %s is not permitted to call %s on %s/%s/%s.",
			c.user.name, c.name, key.Role, key.Environment, key.Name)
	}
	return nil
}

// subject returns the job that a call's arguments name.
func subject(args thrift.TStruct) *aurora.JobKey {
	for _, field := range reflect.ValueOf(args).Elem().Fields() {
		if field.IsZero() {
			continue
		}
		switch arg := field.Interface().(type) {
		case *aurora.JobKey:
			return arg
		case *aurora.JobConfiguration:
			return arg.Key
		case *aurora.InstanceKey:
			return arg.JobKey
		case *aurora.JobUpdateKey:
			return arg.Job
		case *aurora.JobUpdateRequest:
			if arg.TaskConfig != nil {
				return arg.TaskConfig.Job
			}
		}
	}
	return nil
}
