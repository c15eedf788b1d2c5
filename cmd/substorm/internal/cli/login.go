package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/substorm-dev/substorm/framework"
)

// login is what it takes to use one server.
type login struct {
	Token string `json:"token"`
	// CA has the authorities to trust, in PEM.
	CA        string `json:"ca,omitempty"`
	Cleartext bool   `json:"cleartext,omitempty"`
}

// logins is the content of the file that only its owner reads.
type logins struct {
	// Current is the server for a command that names none.
	Current string `json:"current,omitempty"`
	// Servers has each login under the only URL that gets its token.
	Servers map[string]login `json:"servers"`
}

func loginsFile() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "substorm", "logins.json"), err
}

// readLogins finds none for a user who has no home, or cannot enter it.
func readLogins() (logins, error) {
	saved := logins{Servers: map[string]login{}}
	path, homeless := loginsFile()
	info, err := os.Stat(path)
	if homeless != nil || err != nil {
		return saved, nil //nolint:nilerr // there is no file
	}
	if info.Mode().Perm()&0o077 != 0 {
		return saved, usagef("other users can open %s, which holds tokens; run 'chmod 600' on it, and have its tokens revoked if they may have been read", path)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return saved, usageError{err}
	}
	if json.Unmarshal(data, &saved) != nil || saved.Servers == nil { // The error could quote a token.
		return logins{}, usagef("%s is damaged; remove it, and run 'substorm login' again", path)
	}
	return saved, nil
}

// save replaces the file in one step, or removes it with the last login.
func (l logins) save() error {
	path, err := loginsFile()
	if err != nil {
		return usagef("there is no place to keep a login (%w); set %s instead", err, tokenVariable)
	}
	if len(l.Servers) == 0 {
		return os.Remove(path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return usageError{err}
	}
	return replaceFileWithMode(path, 0o600, func(w io.Writer) error { return printJSON(w, l) })
}

// loggedIn is the JSON of login and logout.
type loggedIn struct {
	Server string         `json:"server"`
	User   framework.User `json:"user,omitzero"`
}

func (a *app) loginCommand() *cobra.Command {
	return &cobra.Command{
		Use: "login [URL]", Short: "Keep a server's address and token for later commands",
		Long: `Check a token with a server, and keep both in a file that only you can read. The token is that in
SUBSTORM_TOKEN, or else the first line of standard input, which a terminal asks for and does not show.
--server-ca and --server-cleartext are kept too.

Commands on work then go through that server, unless they are given another --server, --server none,
--state-dir, --store or --cluster, or the variable of one. A token goes only to the URL that it was kept for.

Through a server, --role defaults to the token's user, and flags about the cluster or the controller
are refused. validate and render ask the server for its defaults, and gc removes no folders.
aurora, doctor, token, backup, copy-state, serve and local never use a server.`,
		Example: "  substorm login https://substorm.example.com\n  substorm login https://substorm.example.com < token.txt",
		RunE: func(cmd *cobra.Command, args []string) error {
			saved, err := a.loginsFor(cmd, args)
			if err != nil {
				return err
			}
			flags := &a.shared.server
			credentials := saved.Servers[flags.key()]
			if _, err := a.newLink(credentials); err != nil { // before anybody types a token
				return err
			}
			if credentials.Token, err = a.askForToken(); err != nil {
				return err
			}
			if a.server, err = a.newLink(credentials); err != nil {
				return err
			}
			info, err := a.server.info()
			if err != nil {
				return err
			}
			saved.Current, saved.Servers[flags.key()] = flags.key(), a.server.credentials
			if err := saved.save(); err != nil {
				return err
			}
			if a.shared.choosesLocal() && os.Getenv("SUBSTORM_SERVER") == "" {
				a.warnf("while SUBSTORM_STATE_DIR, SUBSTORM_STORE or SUBSTORM_CLUSTER is set, commands go through this server only with --server")
			}
			if a.shared.json() {
				return printJSON(a.stdout, loggedIn{flags.key(), info.User})
			}
			a.sayf("logged in to %s as %s", flags.key(), info.User.Name)
			return nil
		},
	}
}

func (a *app) logoutCommand() *cobra.Command {
	return &cobra.Command{
		Use: "logout [URL]", Short: "Forget a server's token",
		Long: `Forget the token of a server, which by default is that of the last login. Commands that name no
server then use the state directory again. The token itself works until 'substorm token revoke' ends it.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			saved, err := a.loginsFor(cmd, args)
			if err != nil {
				return err
			}
			url := a.shared.server.key()
			if _, known := saved.Servers[url]; !known {
				return usagef("there is no login for that server")
			}
			if delete(saved.Servers, url); saved.Current == url {
				saved.Current = ""
			}
			if err := saved.save(); err != nil {
				return err
			}
			if a.shared.json() {
				return printJSON(a.stdout, loggedIn{Server: url})
			}
			a.sayf("logged out of %s", url)
			return nil
		},
	}
}

// loginsFor returns the logins, and puts in --server the URL that login or logout is about.
func (a *app) loginsFor(cmd *cobra.Command, args []string) (logins, error) {
	saved, err := readLogins()
	flags := &a.shared.server
	switch {
	case err != nil:
		return saved, err
	case len(args) > 0 && cmd.Flags().Changed("server"):
		return saved, usagef("give the URL once, as the argument or as --server")
	case len(args) > 0:
		flags.url = args[0]
	default:
		flags.url = cmp.Or(flags.url, saved.Current)
	}
	if flags.url == "" {
		return saved, usagef("%s needs a server's URL, since there is no present login", cmd.Name())
	}
	return saved, nil
}

// askForToken never takes one from an argument, which other users could read.
func (a *app) askForToken() (token string, err error) {
	file, isFile := a.stdin.(*os.File)
	switch token = os.Getenv(tokenVariable); {
	case token != "":
		a.notef("note: the token is that in %s", tokenVariable)
	case isFile && term.IsTerminal(int(file.Fd())):
		token, err = a.askUnseen(int(file.Fd()), "Token: ")
	default:
		if token, err = bufio.NewReader(io.LimitReader(a.stdin, 64<<10)).ReadString('\n'); errors.Is(err, io.EOF) {
			err = nil
		}
	}
	if token = strings.TrimSpace(token); token == "" && err == nil {
		return "", usagef("login needs a token, on standard input or in %s; 'substorm token create' makes one where the server runs", tokenVariable)
	}
	return token, err
}

// askUnseen reads a line that the terminal does not show. In raw mode Ctrl-C is a key, so the terminal is always put back.
func (a *app) askUnseen(terminal int, prompt string) (string, error) {
	before, err := term.MakeRaw(terminal)
	if err != nil {
		return "", err
	}
	line, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{a.stdin, a.stderr}, "").ReadPassword(prompt)
	if err := term.Restore(terminal, before); err != nil {
		return "", err
	}
	if errors.Is(err, io.EOF) {
		fmt.Fprintln(a.stderr)
		return "", silentExit(exitInterrupted)
	}
	return line, err
}
