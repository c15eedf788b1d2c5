// Package zktest runs a real ZooKeeper on loopback for tests.
//
// It uses the jar of Debian's zookeeper package, or the class path in
// SUBSTORM_TEST_ZOOKEEPER_CLASSPATH. Without one, or without Java, the test is
// skipped, unless SUBSTORM_TEST_REQUIRE_ZOOKEEPER is 1: then it fails.
package zktest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/substorm-dev/substorm/internal/testkit/orphan"
)

const (
	debianJar = "/usr/share/java/zookeeper.jar"
	patience  = 2 * time.Minute

	// MinSessionTimeout is the shortest session timeout that the server grants.
	MinSessionTimeout = 400 * time.Millisecond
)

// Server is one ZooKeeper process. Its methods are for the test's own goroutine.
type Server struct {
	t         testing.TB
	classPath string
	dir       string
	addr      string

	kill   context.CancelFunc // nil while stopped
	exited chan struct{}
}

// Start returns a server that is ready for sessions, and that stops with the test.
func Start(t testing.TB) *Server {
	t.Helper()
	classPath, err := find()
	if err != nil {
		if os.Getenv("SUBSTORM_TEST_REQUIRE_ZOOKEEPER") == "1" {
			t.Fatalf("ZooKeeper is required: %v", err)
		}
		t.Skipf("this test needs ZooKeeper (apt-get install zookeeper): %v", err)
	}
	s := &Server{t: t, classPath: classPath, dir: t.TempDir()}
	t.Cleanup(s.Stop)
	// Another process can take the port between our finding it and Java's binding it.
	for range 3 {
		if s.addr, err = freeAddress(); err != nil {
			break
		}
		if err = s.launch(); err == nil {
			return s
		}
	}
	t.Fatalf("starting ZooKeeper: %v", err)
	return nil
}

func find() (classPath string, err error) {
	if _, err := exec.LookPath("java"); err != nil {
		return "", err
	}
	if classPath := os.Getenv("SUBSTORM_TEST_ZOOKEEPER_CLASSPATH"); classPath != "" {
		return classPath, nil
	}
	_, err = os.Stat(debianJar)
	return debianJar, err
}

func freeAddress() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}

// Addr returns host:port. It stays the same across restarts.
func (s *Server) Addr() string { return s.addr }

// Stop kills the server, as a crash would. It does nothing to a stopped one.
func (s *Server) Stop() {
	if s.kill != nil {
		s.kill()
		<-s.exited
		s.kill = nil
	}
}

// Restart stops the server if it runs, and starts it with its nodes and sessions.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	if err := s.launch(); err != nil {
		s.t.Fatalf("restarting ZooKeeper: %v", err)
	}
}

// RestartEmpty is like Restart, but the server has lost all its data.
func (s *Server) RestartEmpty() {
	s.t.Helper()
	s.Stop()
	if err := os.RemoveAll(filepath.Join(s.dir, "data")); err != nil {
		s.t.Fatal(err)
	}
	s.Restart()
}

// Connect returns a client of the server, which is closed with the test.
func (s *Server) Connect() *zk.Conn {
	s.t.Helper()
	conn, _, err := zk.Connect([]string{s.addr}, 30*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
	if err != nil {
		s.t.Fatalf("connecting to ZooKeeper: %v", err)
	}
	s.t.Cleanup(conn.Close)
	return conn
}

func (s *Server) launch() error {
	host, port, _ := strings.Cut(s.addr, ":")
	config := filepath.Join(s.dir, "zoo.cfg")
	settings := []string{
		"dataDir=" + filepath.ToSlash(filepath.Join(s.dir, "data")),
		"clientPortAddress=" + host,
		"clientPort=" + port,
		fmt.Sprint("tickTime=", MinSessionTimeout.Milliseconds()/2),
		"maxSessionTimeout=60000",
		"maxClientCnxns=0",
		"admin.enableServer=false",
		"forceSync=no",
		"preAllocSize=64",
	}
	if err := os.WriteFile(config, []byte(strings.Join(settings, "\n")), 0o600); err != nil {
		return err
	}
	ctx, kill := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, "java", "-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-Dzookeeper.jmx.log4j.disable=true", "-cp", s.classPath, "org.apache.zookeeper.server.ZooKeeperServerMain", config)
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	orphan.Prevent(cmd)
	if err := cmd.Start(); err != nil {
		kill()
		return err
	}
	var exit error
	exited := make(chan struct{})
	s.kill, s.exited = kill, exited
	go func() {
		defer close(exited)
		exit = cmd.Wait()
	}()
	for deadline := time.Now().Add(patience); !s.serving(); {
		select {
		case <-exited:
			s.Stop()
			return fmt.Errorf("%w\n%s", cmp.Or(exit, errors.New("it exited")), &output)
		case <-time.After(25 * time.Millisecond):
		}
		if time.Now().After(deadline) {
			s.Stop()
			return fmt.Errorf("it is not serving after %v\n%s", patience, &output)
		}
	}
	return nil
}

func (s *Server) serving() bool {
	conn, err := net.DialTimeout("tcp", s.addr, time.Second)
	if err != nil {
		return false
	}
	defer func() { _ = conn.Close() }()
	// A server that is still starting may accept a connection and never answer it.
	_ = conn.SetDeadline(time.Now().Add(500 * time.Millisecond))
	_, _ = io.WriteString(conn, "srvr")
	reply, _ := io.ReadAll(conn)
	return strings.Contains(string(reply), "Mode: standalone")
}
