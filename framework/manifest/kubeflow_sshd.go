package manifest

import (
	"regexp"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/manifest/internal/script"
	"github.com/substorm-dev/substorm/framework/training"
	"github.com/substorm-dev/substorm/internal/lazy"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// This file takes ssh out of an MPIJob, whose ranks start without it.

var (
	sshd = lazy.Regexp(`\bsshd\b|\bssh (?:re)?start\b`)
	// awaitsSSHD matches the JSON of a probe that asks whether sshd is up.
	awaitsSSHD = lazy.Regexp(`"port":"(?:22|2222|ssh)"|\bsshd?\b|[/ :](?:22|2222)\b`)
	// loopsOnSSHD matches a hook that is one loop, which sleeps until a port of sshd's is open.
	loopsOnSSHD = lazy.Regexp(`"(?:while|until) [^;]*[/ :](?:22|2222)\b[^;]*; do sleep [\d.]+; done"\]`)
	// needsSSH matches a launcher's own call of ssh, and its choice of ssh for mpirun.
	needsSSH = lazy.Regexp(`(?m)(?:^|[;&|(!]|\b(?:until|while|if|do|then))\s*ssh\s|plm_(?:rsh|ssh)_agent[ =]+["']?[rs]sh\b`)
)

// commandLine returns a container's command and then its args, with the path of each word.
func commandLine(container *yamldoc.Node) (paths, words []string) {
	withWords(withKey(container, "env", nil), func(path, word string) string {
		paths, words = append(paths, path), append(words, word)
		return word
	})
	return paths, words
}

// withRanksForSSHD returns a worker's container whose script starts the ranks where it started sshd, or nil if it has no such script.
func withRanksForSSHD(container *yamldoc.Node) *yamldoc.Node {
	paths, words := commandLine(container)
	i := slices.IndexFunc(words, sshd().MatchString)
	if i < 0 || !script.IsScript(words, i) {
		return nil
	}
	replaced, found := script.ReplaceSSHD(words[i], training.ServeRanks)
	if !found {
		return nil
	}
	return withWords(container, func(path, word string) string {
		if path == paths[i] {
			return replaced
		}
		return word
	})
}

// withoutWaitsForSSHD takes out of the container at a path the probes and the hook that would wait in vain.
func withoutWaitsForSSHD(d *Document, at string, container *yamldoc.Node) *yamldoc.Node {
	drop := func(field string, pattern *regexp.Regexp) {
		if n := container.Get(field); n != nil && pattern.Match(n.JSON()) {
			d.ignore(at + "." + field)
			container = withPath(container, field, nil)
		}
	}
	drop("livenessProbe", awaitsSSHD())
	drop("startupProbe", awaitsSSHD())
	drop("lifecycle.postStart", loopsOnSSHD())
	return container
}

// warnOfSSH points out a container of the launcher's that would look for sshd in the workers.
func warnOfSSH(d *Document, at string, container *yamldoc.Node) {
	if _, words := commandLine(container); needsSSH().MatchString(strings.Join(words, " ")) || slices.ContainsFunc(words, needsSSH().MatchString) {
		d.warnf(at, "uses ssh, and the workers run no sshd; take that out, or call substorm-rsh in its place")
	}
}
