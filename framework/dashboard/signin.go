package dashboard

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/service"
)

const cookieName = "substorm"

// SignInLink returns an address that signs a user in. It works once, within an hour. dashboard is the address of the Dashboard.
// Like the Service's CreateToken, it is for an admin or for a caller who holds the store.
func (d *Dashboard) SignInLink(ctx context.Context, dashboard string, user framework.User) (string, error) {
	if d.config.Authenticate != nil {
		return "", fmt.Errorf("%w: with Config.Authenticate, the dashboard signs nobody in", framework.ErrInvalid)
	}
	secret, err := service.CreateLink(ctx, d.config.Service, user)
	if err != nil {
		return "", err
	}
	return strings.TrimRight(dashboard, "/") + "/sign-in?" + secret, nil
}

// signedIn handles a request as its user.
func (d *Dashboard) signedIn(page func(*visit) error) http.HandlerFunc {
	return d.open(func(v *visit) error {
		ctx, user, err := d.identify(v)
		if err != nil {
			return err
		}
		v.ctx, v.User, v.log = ctx, user, v.log.With("user", user.Name)
		return page(v)
	})
}

func (d *Dashboard) identify(v *visit) (context.Context, framework.User, error) {
	if d.config.Authenticate != nil {
		user, err := d.config.Authenticate(v.r)
		if err != nil || user.Name == "" {
			return nil, user, fmt.Errorf("%w: the server does not accept the request's credentials", framework.ErrUnauthenticated)
		}
		return framework.WithConfinedUser(v.ctx, user), user, nil
	}
	if scheme, secret, _ := strings.Cut(v.r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		ctx, token, err := v.service.Authenticate(v.ctx, strings.TrimSpace(secret))
		return ctx, token.User, err
	}
	ctx, token, err := service.AuthenticateBrowser(v.ctx, v.service, v.cookie())
	v.HasCookie = err == nil
	return ctx, token.User, err
}

func (v *visit) cookie() string {
	if c, err := v.r.Cookie(cookieName); err == nil {
		return c.Value
	}
	return ""
}

// setCookie gives it no path, so the browser takes that of the dashboard, whatever a proxy has made of it.
// It is Lax so that a link in a chat or a mail finds its reader signed in. No GET changes any work.
func (v *visit) setCookie(secret string, life time.Duration) {
	http.SetCookie(v.w, &http.Cookie{
		Name: cookieName, Value: secret, MaxAge: int(life / time.Second), HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: v.r.TLS != nil || strings.HasPrefix(v.r.Header.Get("Origin"), "https:"),
	})
}

func signIn(v *visit) error {
	secret, token, err := service.SignIn(v.ctx, v.service, strings.TrimSpace(v.r.PostFormValue("token")))
	if err != nil {
		return err
	}
	return v.admit(secret, token, within(v.r.PostFormValue("next")))
}

// within makes any address one of the dashboard. It is decoded first, since a browser takes %2e for a dot and a backslash for a slash.
func within(address string) string {
	asked, err := url.Parse(address)
	if err != nil {
		return "./"
	}
	return (&url.URL{Path: "." + path.Clean("/"+asked.Path), RawQuery: asked.RawQuery}).String()
}

// showSignIn shows the form, unless the query is the secret of a link.
func showSignIn(v *visit) error {
	if v.r.URL.RawQuery == "" || v.Query.Has("next") || v.r.Method == http.MethodHead {
		return v.render(http.StatusOK, signInForm(v.Query.Get("next"), ""))
	}
	secret, token, err := service.SignInByLink(v.ctx, v.service, v.r.URL.RawQuery)
	if err == nil {
		return v.admit(secret, token, v.Root)
	} else if !errors.Is(err, framework.ErrUnauthenticated) {
		return err
	}
	if _, _, err := service.AuthenticateBrowser(v.ctx, v.service, v.cookie()); err == nil {
		return v.goTo(v.Root)
	}
	return fmt.Errorf("%w: this link has been used already, or is more than an hour old", framework.ErrUnauthenticated)
}

func (v *visit) admit(secret string, token framework.Token, next string) error {
	v.log.InfoContext(v.ctx, "a browser has signed in", "user", token.User.Name, "tokenID", token.ID)
	v.setCookie(secret, token.Expires.Sub(token.Created))
	return v.goTo(next)
}

func signOut(v *visit) error {
	if err := service.SignOut(v.ctx, v.service, v.cookie()); err != nil {
		return err
	}
	v.setCookie("", -time.Second)
	return v.goTo(v.Root)
}

func signInForm(next, problem string) frame {
	return frame{Template: "sign-in", Title: "Sign in", Data: struct{ Next, Problem string }{next, problem}}
}

// askToSignIn leads a browser to the form, and from there back to the address that it asked for. Anything else gets a 401.
func (v *visit) askToSignIn(cause error) error {
	next, problem := v.r.URL.RequestURI(), ""
	if v.r.URL.Path == "/sign-in" {
		next, problem = v.r.PostFormValue("next"), sentence(strings.TrimPrefix(cause.Error(), framework.ErrUnauthenticated.Error()+": "))
	} else if strings.Contains(v.r.Header.Get("Accept"), "text/html") {
		return v.goTo(v.Root + "sign-in?next=" + url.QueryEscape(next))
	}
	v.User = framework.User{}
	v.w.Header().Set("WWW-Authenticate", "Bearer")
	return v.render(http.StatusUnauthorized, signInForm(next, problem))
}
