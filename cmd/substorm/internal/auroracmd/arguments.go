package auroracmd

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/realis/jobfile"
)

// arguments are what the words of a usage line stand for.
type arguments struct {
	key realis.JobKey
	// instances is nil where none were named.
	instances []int
	// scope has patterns for a role, an environment and a name.
	scope realis.JobKey
	file  jobfile.File
	// update is the file's, for the command that starts one.
	update realis.Update
	count  int
	hosts  []string
	// words are the arguments that are taken as they are.
	words []string
}

func countArguments(cmd *cobra.Command, args []string) error {
	wanted := strings.Fields(cmd.Use)[1:]
	needed := len(wanted) - strings.Count(cmd.Use, " [")
	switch name := cmd.Parent().Name() + " " + cmd.Name(); {
	case len(args) < needed:
		return fmt.Errorf("%s needs %s", name, strings.Join(wanted, " "))
	case len(args) > len(wanted) && !strings.Contains(cmd.Use, "..."):
		return fmt.Errorf("%s does not expect %q; the usage is: %s", name, args[len(wanted)], cmd.UseLine())
	}
	return nil
}

func (c *call) readArguments(args []string) error {
	wanted := strings.Fields(c.cmd.Use)[1:]
	c.scope = realis.JobKey{Role: "*", Environment: "*", Name: "*"}
	for i, arg := range args {
		word := wanted[min(i, len(wanted)-1)]
		if strings.TrimSpace(arg) == "" {
			return usagef("%s is empty", strings.Trim(word, "[.]"))
		}
		if err := c.readArgument(word, arg); err != nil {
			return err
		}
	}
	if strings.Contains(c.cmd.Use, "HOST") {
		return c.readHosts()
	}
	return nil
}

func (c *call) readArgument(word, arg string) (err error) {
	switch word {
	case "KEY":
		c.key, err = realis.ParseJobKey(arg)
	case "KEY[/INSTANCES]", "KEY/INSTANCE":
		err = c.readKey(arg)
	case "SCOPE", "[SCOPE]":
		err = c.readScope(arg)
	case "[INSTANCES]":
		c.instances, err = realis.ParseInstances(arg)
	case "FILE":
		c.file, err = readFile(c, arg, jobfile.Read)
		c.key = c.file.Job.Key
	case "COUNT":
		if c.count, err = strconv.Atoi(arg); err != nil || c.count < 1 {
			err = usagef("COUNT is %q; it must be a whole number, at least 1", arg)
		}
	default:
		c.words = append(c.words, arg)
	}
	return err
}

// cutInstances reads what follows the third part of a key, if anything does.
func (c *call) cutInstances(arg string) (parts []string, err error) {
	if parts = strings.SplitN(arg, "/", 4); len(parts) < 4 {
		return parts, nil
	}
	if c.instances, err = realis.ParseInstances(parts[3]); err != nil && strings.ContainsFunc(parts[3], unicode.IsLetter) {
		err = fmt.Errorf("%w. If %q is a cluster, give it as --cluster, and not in the key", err, parts[0])
	}
	return parts[:3], err
}

func (c *call) readKey(arg string) error {
	parts, err := c.cutInstances(arg)
	if err == nil {
		c.key, err = realis.ParseJobKey(strings.Join(parts, "/"))
	}
	return err
}

func (c *call) readScope(arg string) error {
	parts, err := c.cutInstances(arg)
	parts = append(parts, "*", "*")
	c.scope = realis.JobKey{Role: parts[0], Environment: parts[1], Name: parts[2]}
	plain, spelling := realis.ParseJobKey(strings.NewReplacer("*", "x", "?", "x").Replace(c.scope.String()))
	if plain == c.scope {
		c.key = plain
	}
	return cmp.Or(err, spelling)
}

func literal(pattern string) string {
	if strings.ContainsAny(pattern, "*?") {
		return ""
	}
	return pattern
}

// scopeRole is the role to ask the scheduler about.
func (c *call) scopeRole() string { return cmp.Or(literal(c.scope.Role), realis.AllRoles) }

// scopeQuery selects the tasks of the scope and, where it has patterns, others too. See inScope.
func (c *call) scopeQuery() realis.Query {
	if c.key != (realis.JobKey{}) {
		return realis.Query{Jobs: []realis.JobKey{c.key}, Instances: c.instances}
	}
	return realis.Query{Role: c.scopeRole(), Environment: literal(c.scope.Environment), JobName: literal(c.scope.Name), Instances: c.instances}
}

// inScope keeps the values whose jobs match the scope.
func inScope[T any](c *call, values []T, key func(T) realis.JobKey) []T {
	kept := []T{}
	for _, value := range values {
		if matches, _ := path.Match(c.scope.String(), key(value).String()); matches { // readScope allows no bad pattern
			kept = append(kept, value)
		}
	}
	return kept
}

func (c *call) readHosts() (err error) {
	c.hosts = c.words
	switch {
	case (c.hostsFile == "") == (len(c.hosts) == 0):
		return usagef("name the hosts either as arguments or in --hosts-file")
	case c.hostsFile != "":
		c.hosts, err = readFile(c, c.hostsFile, jobfile.ReadHosts)
	}
	return err
}

func readFile[T any](c *call, name string, read func(io.Reader, string) (T, error)) (value T, err error) {
	if name == "-" {
		return read(c.cmd.InOrStdin(), "standard input")
	}
	file, err := os.Open(name)
	if err != nil {
		return value, usagef("%w", err)
	}
	defer func() { _ = file.Close() }()
	return read(file, name)
}
