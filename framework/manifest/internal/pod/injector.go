package pod

import (
	_ "embed" // for injector.sh
	"fmt"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/roster"
	"github.com/substorm-dev/substorm/internal/lazy"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

//go:embed injector.sh
var injectorFunctions string

// Peer is a task role, with the path of its pod template, if it has one.
type Peer struct{ Name, Path string }

var (
	// Validation refuses any other name of a task role or a port, and none must reach a shell before that.
	plainName = lazy.Regexp(`^[\w-]+$`)
	shellName = lazy.Regexp(`^[A-Za-z]\w*$`)
)

// Injector returns what stands in for FrameworkController's injector.sh: a POSIX shell
// script that turns FB_ROLE_PORT=N into the ports that Aurora has assigned in place
// of containerPort N. It reads the addresses from the environment, and holds none.
func Injector(root *yamldoc.Node, peers []Peer) string {
	var s strings.Builder
	s.WriteString(injectorFunctions + "\n")
	for _, peer := range peers {
		if !plainName().MatchString(peer.Name) {
			continue
		}
		role, ports := roster.Variable(peer.Name), containerPorts(root, peer.Path)
		write := func(ips, addresses, port string) {
			fmt.Fprintf(&s, "_fb_export %s %s_IPS\n_fb_addresses %s %s \"${%s-}\"%s\n", ips, role, addresses, role, port, ports)
		}
		write(role+"_IPS", role+"_ADDRESSES", role+"_PORT")
		if name := peer.Name; shellName().MatchString(name) { // the names of 2018
			write(name+"_ips", name+"_addresses", name+"_port")
		}
	}
	return s.String()
}

// containerPorts returns the last arguments of _fb_addresses for a template. Its faults are for Convert to report.
func containerPorts(root *yamldoc.Node, path string) (pairs string) {
	var t template
	if n := root.Get(path); n == nil || yamldoc.Decode(decoder, n, path, &t) != nil {
		return ""
	}
	for _, container := range slices.Concat(t.Spec.InitContainers, t.Spec.Containers) {
		for _, p := range container.Ports {
			if name := p.taskName(); plainName().MatchString(name) {
				pairs += fmt.Sprintf(" %d=%s", p.ContainerPort, strings.TrimPrefix(portVariable(name), "PORT_"))
			}
		}
	}
	return pairs
}
