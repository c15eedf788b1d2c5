package cli

import (
	"cmp"
	"fmt"
	"go/doc/comment"
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The manual's page is the help of every command and topic, as Markdown.
func TestTheSurfaceIsDescribed(t *testing.T) {
	root := (&app{stdout: io.Discard, stderr: io.Discard}).rootCommand()
	var page reference
	page.WriteString("<!-- This page is generated from the command's help. To change it, edit that and run: go generate ./docs -->\n")
	page.section("# The command line", root.Long)
	page.WriteString("\n`substorm COMMAND --help` and `substorm help TOPIC` print what follows, and `--version` prints the version.\n" +
		"`source <(substorm completion bash)` completes commands, flags and names, and there are such scripts for zsh, fish and PowerShell too.\n")
	page.contents(root)
	page.section("## Shared flags", "Every command takes these, but refuses one that could have no effect on it.")
	page.flags(root)
	for _, cmd := range root.Commands() {
		if cmd.IsAdditionalHelpTopicCommand() {
			page.section("## "+cmd.Short, cmd.Long)
		}
	}
	for _, cmd := range root.Commands() {
		if cmd.IsAvailableCommand() {
			page.command("##", cmd)
		}
	}
	wantGenerated(t, "../../../../docs/cli.md", page.String())
}

func TestTheHelpNamesEveryVariableThatARuntimeGets(t *testing.T) {
	for _, name := range runtimeVariables {
		if !strings.Contains(variablesHelp, strings.ToUpper(name)) {
			t.Errorf("the help lacks %s", name)
		}
	}
}

type reference struct{ strings.Builder }

// section takes help for a Go comment, whose paragraphs, lists and indented blocks are written the same way.
func (r *reference) section(heading, help string) {
	fmt.Fprintf(r, "\n%s\n\n%s", heading, new(comment.Printer).Markdown(new(comment.Parser).Parse(help)))
}

func (r *reference) contents(root *cobra.Command) {
	r.WriteString("\n| Group | Command | Does |\n|---|---|---|\n")
	for _, group := range root.Groups() {
		for _, cmd := range root.Commands() {
			if cmd.GroupID == group.ID {
				fmt.Fprintf(r, "| %s | [`%s`](#substorm-%[2]s) | %s |\n", group.ID, cmd.Name(), cmd.Short)
			}
		}
	}
}

func (r *reference) command(level string, cmd *cobra.Command) {
	r.section(level+" "+cmd.CommandPath(), cmp.Or(cmd.Long, cmd.Short+"."))
	if !cmd.HasSubCommands() {
		fmt.Fprintf(r, "\n```text\n%s\n```\n", cmd.UseLine())
	}
	if cmd.Example != "" {
		fmt.Fprintf(r, "\nFor example:\n\n```text\n%s\n```\n", strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n")[1:])
	}
	r.flags(cmd)
	for _, sub := range cmd.Commands() {
		r.command(level+"#", sub)
	}
}

var inCell = strings.NewReplacer("|", `\|`, "*", `\*`, "<", `\<`)

func (r *reference) flags(cmd *cobra.Command) {
	if cmd.HasAvailableLocalFlags() {
		r.WriteString("\n| Flag | Meaning |\n|---|---|\n")
	}
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		// Only a set of flags can say how one is written and what its default is.
		alone := pflag.NewFlagSet("", pflag.ContinueOnError)
		alone.AddFlag(f)
		usage, meaning, shown := strings.Cut(strings.TrimSpace(alone.FlagUsages()), "  ")
		if !shown {
			return
		}
		for _, variable := range f.Annotations[variableAnnotation] {
			meaning += " (`" + variable + "`)"
		}
		fmt.Fprintf(r, "| `%s` | %s |\n", usage, inCell.Replace(strings.TrimSpace(meaning)))
	})
}
