package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework"
)

func (a *app) tokenCommand(group string) *cobra.Command {
	cmd := &cobra.Command{
		Use: "token", Short: "Create, list and revoke the tokens that a server accepts", GroupID: group,
		Long: `Create, list and revoke the tokens that a server accepts. These commands work on the state
directory, so run them where the server runs. It notices each change at once.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	for _, sub := range []*cobra.Command{a.tokenCreateCommand(), a.tokenListCommand(), a.tokenRevokeCommand()} {
		sub.Args, sub.ValidArgsFunction = arguments, cobra.NoFileCompletions
		cmd.AddCommand(sub)
	}
	return cmd
}

// createdToken is the JSON of token create.
type createdToken struct {
	framework.Token
	Secret string `json:"token"`
}

func (a *app) tokenCreateCommand() *cobra.Command {
	var options framework.TokenOptions
	cmd := &cobra.Command{
		Use: "create", Short: "Make a token for a user, and print it",
		Long: `Make a token for a user, and print it alone on standard output. Only its hash is
kept, so it cannot be shown again. The user's work runs as the Aurora role of their name.`,
		Example: "  substorm token create --user ann --group vision\n  substorm token create --user ci --role www-data --expires-after 720h",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.User.Name == "" {
				return usagef("token create needs --user")
			}
			st, err := a.createState()
			if err != nil {
				return err
			}
			secret, token, err := st.own.CreateToken(cmd.Context(), options)
			if err != nil {
				return err
			}
			if a.shared.json() {
				return printJSON(a.stdout, createdToken{token, secret})
			}
			_, err = fmt.Fprintln(a.stdout, secret)
			return err
		},
	}
	f := cmd.Flags()
	f.StringVar(&options.User.Name, "user", "", "the `name` of the user")
	f.StringSliceVar(&options.User.Groups, "group", nil, "a `group` of the user's, for sharing and for queues (repeatable)")
	f.StringSliceVar(&options.User.Roles, "role", nil, "another Aurora `role` that the user may run as (repeatable)")
	f.BoolVar(&options.User.Admin, "admin", false, "let the user see and change all work")
	f.DurationVar(&options.ExpiresAfter, "expires-after", 0, "how long the token works, such as 720h (default: until it is revoked)")
	f.StringVar(&options.Note, "note", "", "`text` that says what the token is for")
	return cmd
}

func (a *app) tokenListCommand() *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the tokens, without their secrets",
		RunE: func(cmd *cobra.Command, _ []string) error {
			st, err := a.openState()
			if err != nil {
				return err
			}
			tokens, err := st.own.Tokens(cmd.Context())
			if err != nil {
				return err
			}
			if a.shared.json() {
				return printJSON(a.stdout, tokens)
			}
			var rows table
			rows.add("ID", "USER", "GROUPS", "ROLES", "ADMIN", "CREATED", "EXPIRES", "NOTE")
			for _, t := range tokens {
				admin := ""
				if t.User.Admin {
					admin = "yes"
				}
				rows.add(t.ID, t.User.Name, strings.Join(t.User.Groups, ","), strings.Join(t.User.Roles, ","), admin,
					t.Created.Local().Format(time.DateOnly), expiryText(t.Expires), t.Note)
			}
			return printLines(a.stdout, rows.lines())
		},
	}
}

func expiryText(expires time.Time) string {
	switch {
	case expires.IsZero():
		return "never"
	case time.Now().Before(expires):
		return expires.Local().Format(time.RFC3339)
	}
	return "expired"
}

func (a *app) tokenRevokeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "revoke ID", Short: "End a token at once",
		Long: `End the token that has an ID in 'substorm token list'; the token itself will do too.
Its open streams end. The work that was submitted with it goes on, Schedules included.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			st, err := a.openState()
			if err != nil {
				return err
			}
			if err := st.own.RevokeToken(cmd.Context(), args[0]); err != nil {
				return err
			}
			if a.shared.json() {
				return printJSON(a.stdout, map[string]bool{"revoked": true})
			}
			a.sayf("the token is revoked")
			return nil
		},
	}
}
