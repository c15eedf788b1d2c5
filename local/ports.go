package local

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"

	"github.com/substorm-dev/substorm/realis/aurora"
)

// portPool is where agents get the ports of their tasks.
type portPool interface {
	Ports(agent string, n int) ([]int32, bool)
	giveBack(*aurora.AssignedTask)
}

// portRange is the ports from first to last, both included.
type portRange struct{ first, last int32 }

func (r portRange) size() int32 { return r.last - r.first + 1 }

// simulatedPortRange begins where a Mesos agent's does, and is wide enough for very large agents.
var simulatedPortRange = portRange{31000, 60999}

// machinePortRange avoids the ports that the kernel gives to outgoing
// connections, any of which could be taken between assignment and use. The
// defaults of Linux and macOS both lie above it.
var machinePortRange = sync.OnceValue(func() portRange {
	var ephemeral portRange
	if text, err := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range"); err == nil {
		_, _ = fmt.Sscan(string(text), &ephemeral.first, &ephemeral.last) // unread, it excludes nothing
	}
	return portsAvoiding(ephemeral)
})

func portsAvoiding(ephemeral portRange) portRange {
	usual := portRange{20480, 32767}
	if ephemeral.first > usual.last || ephemeral.last < usual.first {
		return usual
	}
	best := portRange{1024, ephemeral.first - 1}
	if above := (portRange{ephemeral.last + 1, 65535}); above.size() > best.size() {
		best = above
	}
	if best.size() < 4*portBlock {
		return usual // the kernel has left no choice
	}
	return best
}

const portBlock = 64

// machinePorts hands out ports of this machine. Schedulers divide the range
// among themselves in blocks, and claim one by binding its first port for UDP:
// the kernel enforces that across processes and users, and lifts it on exit.
type machinePorts struct {
	claims []net.PacketConn
	free   []int32 // the longest unused first
}

func (p *machinePorts) Ports(_ string, n int) ([]int32, bool) { return p.take(n) }

func (p *machinePorts) giveBack(t *aurora.AssignedTask) {
	p.free = slices.AppendSeq(p.free, maps.Values(t.AssignedPorts))
}

func (p *machinePorts) take(n int) ([]int32, bool) {
	var ports, busy []int32
	for len(ports) < n && (len(p.free) > 0 || p.claimBlock()) {
		port := p.free[0]
		if p.free = p.free[1:]; bindable(port) {
			ports = append(ports, port)
		} else {
			busy = append(busy, port)
		}
	}
	p.free = append(p.free, busy...)
	if len(ports) < n {
		p.free = append(p.free, ports...)
		return nil, false
	}
	return ports, true
}

func (p *machinePorts) claimBlock() bool {
	all := machinePortRange()
	for _, block := range rand.Perm(int(all.size() / portBlock)) {
		first := all.first + int32(block)*portBlock
		if claim, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(first)}); err == nil {
			p.claims = append(p.claims, claim)
			for port := first + 1; port < first+portBlock; port++ {
				p.free = append(p.free, port)
			}
			return true
		}
	}
	return false
}

func (p *machinePorts) close() {
	for _, claim := range p.claims {
		_ = claim.Close() // nothing was ever sent on it
	}
}

// bindable reports whether a task could bind the port on any address, even
// without SO_REUSEADDR. The probe never listens.
func bindable(port int32) bool {
	// A child forked meanwhile would hold the port until it execs.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	err = syscall.Bind(fd, &syscall.SockaddrInet4{Port: int(port)})
	return syscall.Close(fd) == nil && err == nil
}

// simulatedPorts hands out the ports of simulated agents, by agent. The cluster has checked that there are enough.
type simulatedPorts map[string]agentPorts

type agentPorts struct {
	issued int32
	free   []int32
}

func (all simulatedPorts) Ports(agent string, n int) ([]int32, bool) {
	p := all[agent]
	for len(p.free) < n {
		p.free = append(p.free, simulatedPortRange.first+p.issued)
		p.issued++
	}
	all[agent] = agentPorts{p.issued, p.free[n:]}
	return p.free[:n:n], true
}

func (all simulatedPorts) giveBack(t *aurora.AssignedTask) {
	p := all[*t.SlaveId]
	all[*t.SlaveId] = agentPorts{p.issued, slices.AppendSeq(p.free, maps.Values(t.AssignedPorts))}
}
