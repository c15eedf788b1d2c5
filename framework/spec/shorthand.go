package spec

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// This file holds the types that a spec file may write as a plain string.

// Command is a bash script or an argument vector, never both. In a spec file it
// is a string or a list.
type Command struct {
	Shell string
	Args  []string
}

// Shell returns a Command that runs script in bash.
func Shell(script string) Command { return Command{Shell: script} }

// Exec returns a Command that runs a program with exactly these arguments.
func Exec(program string, args ...string) Command {
	return Command{Args: append([]string{program}, args...)}
}

// IsZero reports whether there is nothing to run.
func (c Command) IsZero() bool { return c.Shell == "" && len(c.Args) == 0 }

// MarshalJSON writes a string or a list.
func (c Command) MarshalJSON() ([]byte, error) {
	if len(c.Args) > 0 {
		return json.Marshal(c.Args)
	}
	return json.Marshal(c.Shell)
}

// UnmarshalJSON reads a string or a list.
func (c *Command) UnmarshalJSON(data []byte) error {
	*c = Command{}
	if json.Unmarshal(data, &c.Shell) != nil && json.Unmarshal(data, &c.Args) != nil {
		return errors.New("a command is a string or a list of strings")
	}
	return nil
}

// Constraint restricts the agents by one attribute. It has a Limit or Values. A
// spec file may also use Aurora's notation: "limit:1", "a,b" or "!a,b".
type Constraint struct {
	// Limit is the most tasks of the TaskRole that may share one value of the attribute. Aurora counts it within one job, so
	// such a TaskRole has at most 4,000 tasks, cannot grow, and cannot have a task's retry policy. Use the Framework's.
	Limit int `json:"limit,omitempty"`
	// Values are those that the attribute must have one of. A number also matches Aurora's spelling of it, so 1 matches 1.0.
	Values []string `json:"values,omitempty"`
	// Negated asks for an attribute that has none of the Values.
	Negated bool `json:"negated,omitempty"`
}

// UnmarshalJSON reads an object, or a string in Aurora's notation.
func (c *Constraint) UnmarshalJSON(data []byte) error {
	*c = Constraint{}
	var text string
	if string(data) == "null" || json.Unmarshal(data, &text) != nil {
		type fields Constraint
		return json.Unmarshal(data, (*fields)(c))
	}
	if number, ok := strings.CutPrefix(text, "limit:"); ok {
		limit, err := strconv.Atoi(strings.TrimSpace(number))
		if err != nil || limit < 1 {
			return fmt.Errorf("%q needs a whole number of at least 1 after \"limit:\"", text)
		}
		c.Limit = limit
		return nil
	}
	text, c.Negated = strings.CutPrefix(text, "!")
	for value := range strings.SplitSeq(text, ",") {
		c.Values = append(c.Values, strings.TrimSpace(value))
	}
	return nil
}

// Fetch is something that a task downloads into its sandbox, before its Files, which win where a name is the same. A
// spec file may give the URI alone.
//
// A failure has code -361, and names the address without its credentials and query. An address that has a password
// and is not https goes through no proxy, which could read it.
type Fetch struct {
	// URI says what to get. For http, https, ftp and ftps, curl tries four times and gives up on five minutes of
	// silence. An absolute path, or one after file://, is copied. Any other address, and every one under the runtime
	// mesos, goes to Mesos's fetcher, which has a minute by default and refuses apostrophes and backslashes.
	URI string `json:"uri"`
	// Extract unpacks a .tar, .tgz, .tar.gz, .tbz2, .tar.bz2, .txz, .tar.xz, .tar.zst or .zip into the sandbox, and a
	// .gz in place. It leaves any other file as it is.
	Extract bool `json:"extract,omitempty"`
	// Executable lets the task run the file.
	Executable bool `json:"executable,omitempty"`
	// Cache keeps the download in the user's ~/.cache/substorm/fetch on the agent, and asks the server only for a newer
	// one. A copy that no task has used for a week is removed.
	Cache bool `json:"cache,omitempty"`
	// OutputFile replaces the last part of the URI as the file's name.
	OutputFile string `json:"outputFile,omitempty"`
}

// UnmarshalJSON reads an object or a URI.
func (f *Fetch) UnmarshalJSON(data []byte) error {
	*f = Fetch{}
	if json.Unmarshal(data, &f.URI) == nil {
		return nil
	}
	type fields Fetch
	return json.Unmarshal(data, (*fields)(f))
}
