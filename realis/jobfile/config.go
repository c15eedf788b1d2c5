package jobfile

import (
	"errors"
	"io"
	"strings"

	"github.com/substorm-dev/substorm/internal/yamldoc"
	"github.com/substorm-dev/substorm/realis"
)

type australisConfig struct {
	ZK        *yamldoc.Node `json:"zk"`
	ZKPath    string        `json:"zkPath"` // which australis lacks
	Scheduler string        `json:"scheduler"`

	Username string `json:"username"`
	Password string `json:"password"`

	ClientKey            string `json:"clientKey"`
	ClientCert           string `json:"clientCert"`
	CACertsPath          string `json:"caCertsPath"`
	SkipCertVerification bool   `json:"skipCertVerification"`
}

// ReadConfig reads australis.yml. As in australis, ZooKeeper is preferred to a scheduler's
// address. The result has no Cluster if the file has neither.
func ReadConfig(r io.Reader, name string) (realis.Config, error) {
	var text strings.Builder
	config, err := readConfig(io.TeeReader(r, &text), name)
	// A message may quote its line, as it does for a password that YAML takes for an anchor.
	if fault, ok := errors.AsType[*Error](err); ok && fault.Line > 0 {
		if lines := strings.Split(text.String(), "\n"); fault.Line <= len(lines) && strings.Contains(strings.ToLower(lines[fault.Line-1]), "pass") {
			fault.Field, fault.Message = "", "this line cannot be read; write a password as password: 'TEXT', with the space and the quotes"
		}
	}
	return config, err
}

func readConfig(r io.Reader, name string) (realis.Config, error) {
	return read(r, name, func(root *yamldoc.Node) (realis.Config, error) {
		var c australisConfig
		if root != nil && root.Kind != yamldoc.Map {
			return realis.Config{}, fault(root, "", "must be a map of settings") // The text may be a password.
		}
		if err := yamldoc.Decode(yamldoc.Decoder{}, root, "", &c); err != nil {
			return realis.Config{}, err
		}
		hosts, err := words(c.ZK, "zk")
		if len(hosts) > 0 {
			c.Scheduler = strings.TrimSuffix("zk://"+strings.Join(hosts, ",")+"/"+strings.Trim(c.ZKPath, "/"), "/")
		}
		return realis.Config{
			Cluster: c.Scheduler, Username: c.Username, Password: realis.NewSecret(c.Password),
			TLS: realis.TLS{CA: c.CACertsPath, CertFile: c.ClientCert, KeyFile: c.ClientKey, InsecureSkipVerify: c.SkipCertVerification},
		}, err
	})
}
