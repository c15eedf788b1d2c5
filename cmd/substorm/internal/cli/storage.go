package cli

import (
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/substorm-dev/substorm/framework/manifest"
)

// storageFlags say where the agents have what a pod names as a claim, an export or a Secret.
type storageFlags struct {
	volumeRoot, secretRoot string
	volumes                []string
}

func (s *storageFlags) define(f *pflag.FlagSet) {
	f.StringVar(&s.volumeRoot, "volume-root", "", "the `directory` in which the agents have each claim or NFS export, as NAMESPACE/NAME")
	f.StringArrayVar(&s.volumes, "volume", nil, "`NAME=PATH` for a claim or an NFS export that the agents have elsewhere; can be repeated")
	f.StringVar(&s.secretRoot, "secret-root", "", "the `directory` in which the agents have the keys of Secrets and ConfigMaps, as NAMESPACE/NAME/KEY")
}

func (s *storageFlags) apply(options *manifest.Options) (err error) {
	if options.VolumeRoot, err = agentPath(s.volumeRoot); err != nil {
		return usagef("--volume-root: %w", err)
	}
	if options.SecretRoot, err = agentPath(s.secretRoot); err != nil {
		return usagef("--secret-root: %w", err)
	}
	options.Volumes = map[string]string{}
	for _, setting := range s.volumes {
		name, dir, _ := strings.Cut(setting, "=")
		if name == "" || dir == "" {
			return usagef("--volume is %q; it must be NAME=PATH", setting)
		}
		if options.Volumes[name], err = agentPath(dir); err != nil {
			return usagef("--volume: %w", err)
		}
	}
	return nil
}

// agentPath takes a relative path to start here, which suits the embedded scheduler and a shared file system.
func agentPath(name string) (string, error) {
	if name == "" || path.IsAbs(name) {
		return name, nil
	}
	return filepath.Abs(name)
}

// flagNames rewords what package manifest says of its options, for a user who gives them as flags.
var flagNames = strings.NewReplacer(
	"Options.IgnoreImages", "--ignore-images", "Options.VolumeRoot", "--volume-root", "Options.Volumes", "--volume", "Options.SecretRoot", "--secret-root",
	"ReadQueuesFile", "'substorm serve --queues'",
)
