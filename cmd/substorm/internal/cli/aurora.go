package cli

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/cmd/substorm/internal/auroracmd"
	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/textfmt"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/realis/jobfile"
)

// auroraHost lends 'substorm aurora' the shared flags and ways of printing.
type auroraHost struct {
	*app
	route *route
	logs  *console
}

func (h *auroraHost) Context() context.Context   { return trapSignals().first }
func (h *auroraHost) Qualify(name string) string { return h.shared.qualify(name) }
func (h *auroraHost) JSON() bool                 { return h.shared.json() }
func (h *auroraHost) PrintJSON(value any) error  { return printJSON(h.stdout, value) }
func (h *auroraHost) Note(text string)           { h.notef("%s", text) }

func (h *auroraHost) CredentialsHint(err error) string { return h.route.credentialsHint(err) }

func (h *auroraHost) PrintTable(rows [][]string) error {
	lines := table(rows).lines()
	for i, row := range rows {
		if len(row) == 1 {
			lines[i] = cleanLine(row[0])
		}
	}
	return printLines(h.stdout, lines)
}

func (h *auroraHost) PrintLog(label string, line realis.LogLine) error {
	if h.JSON() {
		return textfmt.NewJSONEncoder(h.stdout).Encode(line)
	}
	if h.logs == nil {
		h.logs = newConsole(h.stdout)
	}
	h.logs.output(label, framework.LogLine{Text: line.Text})
	return h.logs.flush(nil)
}

func (h *auroraHost) Connect(ctx context.Context, cmd *cobra.Command, to auroracmd.Connection) (*realis.Client, error) {
	file, err := h.australisConfig(to.ConfigFile)
	if err != nil {
		return nil, err
	}
	if file.Cluster != "" && h.shared.cluster != "" && h.shared.cluster != file.Cluster && firstTyped(cmd, "cluster") == "" {
		return nil, usagef("--config and SUBSTORM_CLUSTER name different clusters; unset the variable, or give --cluster")
	}
	h.shared.cluster = cmp.Or(h.shared.cluster, file.Cluster)
	c, err := h.chosenCluster()
	switch {
	case err != nil:
		return nil, err
	case !c.isRemote():
		return nil, usagef("plain jobs need a scheduler that outlives the command; give --cluster, which may be the address of a 'substorm local'")
	case c.entry != nil && to.Cluster != "" && c.entry.Name != to.Cluster:
		return nil, usagef("the file's job is for the cluster %q, and --cluster is %q", to.Cluster, c.entry.Name)
	}
	if err := checkAccessFlags(cmd, c); err != nil {
		return nil, err
	}
	if c.access.PasswordFile != "" || os.Getenv(passwordVariable) != "" {
		c.access.Username = cmp.Or(c.access.Username, file.Username)
	}
	r, err := h.routeTo(c)
	if err != nil {
		return nil, err
	}
	h.route, r.config = r, withFallback(r.config, file)
	r.config.RequestTimeout, r.config.PollInterval = to.RequestTimeout, h.shared.pollInterval
	if !to.ZooKeeperOnly {
		if err := r.greet(ctx); err != nil {
			return nil, err
		}
	}
	return h.newClient(r.config)
}

// australisConfig reads the usual file only if no cluster is named, so that its password goes to no other cluster unasked.
func (h *auroraHost) australisConfig(path string) (realis.Config, error) {
	if path == "" && h.shared.cluster != "" {
		return realis.Config{}, nil
	}
	file, err := os.Open(cmp.Or(path, filepath.Join(auroraConfigRoot(), "australis.yml")))
	if path == "" && errors.Is(err, fs.ErrNotExist) {
		return realis.Config{}, nil
	} else if err != nil {
		return realis.Config{}, usagef("--config: %w", err)
	}
	defer func() { _ = file.Close() }()
	return jobfile.ReadConfig(file, file.Name())
}

// withFallback fills in from a configuration file what the flags leave out.
func withFallback(config, file realis.Config) realis.Config {
	if config.Username == "" && config.Authorize == nil {
		config.Username, config.Password = file.Username, file.Password
	}
	if config.TLS.CertFile == "" && config.TLS.KeyFile == "" {
		config.TLS.CertFile, config.TLS.KeyFile = file.TLS.CertFile, file.TLS.KeyFile
	}
	if config.TLS.CA == "" {
		config.TLS.CA = file.TLS.CA
		config.TLS.InsecureSkipVerify = config.TLS.InsecureSkipVerify || file.TLS.InsecureSkipVerify
	}
	return config
}
