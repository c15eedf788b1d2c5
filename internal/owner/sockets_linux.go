package owner

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// socketUser returns the user of the TCP socket that is connected from one address to another.
// held is false if no process has such a socket open. The kernel keeps a closed one for a while, as root's.
func socketUser(from, to netip.AddrPort) (uid uint32, held bool, err error) {
	uid, held, err = askKernel(from, to)
	if err != nil {
		// Some kernels and sandboxes have no sock_diag, and say so as they say that there is no such socket.
		// The tables are much slower to read, and can skip a socket while others come and go.
		return searchTables(from, to)
	}
	return uid, held, nil
}

// These follow sock_diag(7).
const sockDiagByFamily = 20

type socketID struct {
	SourcePort, DestinationPort [2]byte
	Source, Destination         [16]byte
	Interface                   uint32
	Cookie                      [2]uint32
}

type diagRequest struct {
	Header                       syscall.NlMsghdr
	Family, Protocol, Extensions uint8
	_                            uint8
	States                       uint32
	ID                           socketID
}

type diagReply struct {
	Header                                     syscall.NlMsghdr
	Family, State, Timer, Retransmits          uint8
	ID                                         socketID
	Expires, ReadQueue, WriteQueue, UID, Inode uint32
}

func newDiagRequest(from, to netip.AddrPort) diagRequest {
	const all = ^uint32(0)
	r := diagRequest{Family: syscall.AF_INET6, Protocol: syscall.IPPROTO_TCP, States: all, ID: socketID{Cookie: [2]uint32{all, all}}}
	r.Header = syscall.NlMsghdr{Len: uint32(binary.Size(r)), Type: sockDiagByFamily, Flags: syscall.NLM_F_REQUEST}
	if from.Addr().Is4() {
		r.Family = syscall.AF_INET
	}
	binary.BigEndian.PutUint16(r.ID.SourcePort[:], from.Port())
	binary.BigEndian.PutUint16(r.ID.DestinationPort[:], to.Port())
	copy(r.ID.Source[:], from.Addr().AsSlice())
	copy(r.ID.Destination[:], to.Addr().AsSlice())
	return r
}

// askKernel looks up the one socket, which takes the same time however many there are.
func askKernel(from, to netip.AddrPort) (uid uint32, held bool, err error) {
	fd, err := syscall.Socket(syscall.AF_NETLINK, syscall.SOCK_DGRAM|syscall.SOCK_CLOEXEC, syscall.NETLINK_INET_DIAG)
	if err != nil {
		return 0, false, err
	}
	defer func() { _ = syscall.Close(fd) }()
	request := newDiagRequest(from, to)
	message, err := binary.Append(nil, binary.NativeEndian, request)
	if err != nil {
		return 0, false, err
	}
	if err := syscall.Sendto(fd, message, 0, &syscall.SockaddrNetlink{Family: syscall.AF_NETLINK}); err != nil {
		return 0, false, err
	}
	// The kernel has answered by the time that the request is sent.
	message = make([]byte, 1024)
	n, _, err := syscall.Recvfrom(fd, message, syscall.MSG_DONTWAIT)
	if err != nil {
		return 0, false, err
	}
	var reply diagReply
	if _, err := binary.Decode(message[:n], binary.NativeEndian, &reply); err != nil || reply.Header.Type != sockDiagByFamily {
		return 0, false, errors.New("sock_diag knows no such socket")
	}
	// For want of a connected socket, the kernel gives one that listens on the same port.
	return reply.UID, reply.Inode != 0 && reply.ID.DestinationPort == request.ID.DestinationPort, nil
}

func searchTables(from, to netip.AddrPort) (uid uint32, held bool, err error) {
	if from.Addr().Is4() {
		uid, held, err = searchTable("/proc/net/tcp", tableAddress(from.Addr().AsSlice(), from.Port()), tableAddress(to.Addr().AsSlice(), to.Port()))
		if held || err != nil {
			return uid, held, err
		}
	}
	// An IPv6 socket can also be connected to an IPv4 address.
	source, destination := from.Addr().As16(), to.Addr().As16()
	uid, held, err = searchTable("/proc/net/tcp6", tableAddress(source[:], from.Port()), tableAddress(destination[:], to.Port()))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, false, nil
	}
	return uid, held, err
}

// tableAddress spells an address as the tables do.
func tableAddress(ip []byte, port uint16) string {
	var text string
	for i := 0; i < len(ip); i += 4 {
		text += fmt.Sprintf("%08X", binary.NativeEndian.Uint32(ip[i:]))
	}
	return fmt.Sprintf("%s:%04X", text, port)
}

func searchTable(path, from, to string) (uid uint32, held bool, err error) {
	const local, remote, user, inode = 1, 2, 7, 9
	file, err := os.Open(path)
	if err != nil {
		return 0, false, err
	}
	defer func() { _ = file.Close() }()
	lines := bufio.NewScanner(file)
	for lines.Scan() {
		row := strings.Fields(lines.Text())
		if len(row) > inode && row[local] == from && row[remote] == to && row[inode] != "0" {
			id, err := strconv.ParseUint(row[user], 10, 32)
			return uint32(id), err == nil, err
		}
	}
	return 0, false, lines.Err()
}
