package cli_test

import (
	"database/sql"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/substorm-dev/substorm/cmd/substorm/internal/cli"
	"github.com/substorm-dev/substorm/internal/testkit/pgtest"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

func TestMain(m *testing.M) {
	// The tests mostly wait for other processes. A -parallel on the command line still wins.
	if err := flag.Set("test.parallel", "4"); err != nil {
		log.Fatal(err)
	}
	testscript.Main(m, map[string]func(){"substorm": func() { os.Exit(cli.Main(os.Args[1:])) }})
}

// patience bounds every wait for another process.
var patience = time.Minute

// environment keeps a command inside dir, away from the user's own state and clusters.
func environment(dir string) []string {
	return []string{
		"HOME=" + dir, "TMPDIR=" + dir, "AURORA_CONFIG_ROOT=" + filepath.Join(dir, "etc"),
		"SUBSTORM_STATE_DIR=" + filepath.Join(dir, "state"), "SUBSTORM_ROLE=tester", "SUBSTORM_POLL_INTERVAL=60ms",
		"GORACE=atexit_sleep_ms=0",
	}
}

func TestScripts(t *testing.T) { runScripts(t, false, "testdata/script/*.txtar", nil) }

func TestScriptsOnPostgres(t *testing.T) {
	slow.Test(t)
	pgtest.URL(t) // which skips the test where there is none
	runScripts(t, false, "testdata/postgres/*.txtar", func(env *testscript.Env) { env.Setenv("SUBSTORM_STORE", pgtest.URL(t)) })
}

// Each script runs a second time, with a server that drives all the work. What is about a state directory,
// a cluster or the lack of a controller has the condition [!server]. That is costly, so unless it is asked for, only the quick start does.
func TestScriptsThroughAServer(t *testing.T) {
	slow.Test(t)
	pattern := "testdata/script/quickstart.txtar"
	if os.Getenv("SUBSTORM_TEST_SERVER_SCRIPTS") == "1" {
		pattern = "testdata/script/*.txtar"
	}
	runScripts(t, true, pattern, nil)
}

func runScripts(t *testing.T, throughServer bool, pattern string, setUp func(*testscript.Env)) {
	t.Parallel()
	examples, err := filepath.Abs("../../../../examples/specs")
	if err != nil {
		t.Fatal(err)
	}
	scripts, _ := filepath.Glob(pattern)
	if testing.Short() {
		scripts = []string{"testdata/script/quickstart.txtar"}
	}
	conditions := map[string]bool{"manifests": os.Getenv("SUBSTORM_TEST_MANIFESTS") != "", "server": throughServer}
	testscript.Run(t, testscript.Params{
		Files: scripts, RequireExplicitExec: true, RequireUniqueNames: true,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, environment(env.WorkDir)...)
			env.Setenv("EXAMPLES", examples)
			env.Setenv("MANIFESTS", os.Getenv("SUBSTORM_TEST_MANIFESTS"))
			if setUp != nil {
				setUp(env)
			}
			if throughServer {
				return setUpServer(env)
			}
			return nil
		},
		Condition: func(name string) (bool, error) {
			if holds, known := conditions[name]; known {
				return holds, nil
			}
			return false, errors.New("unknown condition")
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "eventually": eventually, "objects": objects, "cluster": startCluster, "deadend": deadEnd, "damage": damage,
			"active": active, "server": restartServer,
		},
	})
}

func statusOf(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	} else if err != nil {
		return -1
	}
	return 0
}

// exits STATUS COMMAND... runs a command that must end with that status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	if got := strconv.Itoa(statusOf(ts.Exec(args[1], args[2:]...))); got != args[0] {
		ts.Fatalf("exit status %s, want %s", got, args[0])
	}
}

// eventually PATTERN COMMAND... repeats a command until its standard output matches.
func eventually(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	if !await(func() bool { return ts.Exec(args[1], args[2:]...) == nil && pattern.MatchString(ts.ReadFile("stdout")) }) {
		ts.Fatalf("no match for %s", args[0])
	}
}

// await reports whether a condition comes to hold. It rests in proportion to what a
// look costs, so that looking does not starve what is awaited.
func await(holds func() bool) bool {
	for start := time.Now(); time.Since(start) < patience; {
		look := time.Now()
		if holds() {
			return true
		}
		time.Sleep(20*time.Millisecond + min(3*time.Since(look), time.Second))
	}
	return false
}

// objects N requires that standard output is N JSON values and nothing else.
func objects(ts *testscript.TestScript, _ bool, args []string) {
	decoder, n := json.NewDecoder(strings.NewReader(ts.ReadFile("stdout"))), 0
	for ; ; n++ {
		err := decoder.Decode(new(json.RawMessage))
		if errors.Is(err, io.EOF) {
			break
		}
		ts.Check(err)
	}
	if strconv.Itoa(n) != args[0] {
		ts.Fatalf("%d JSON values, want %s", n, args[0])
	}
}

// deadend VARIABLE puts in a variable a port that hangs up on every caller.
func deadEnd(ts *testscript.TestScript, _ bool, args []string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ts.Check(err)
	ts.Defer(func() { ts.Check(listener.Close()) })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	ts.Setenv(args[0], strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
}

// damage STATEMENT runs SQL on the state.
func damage(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(tamper(ts.MkAbs("state"), args[0]))
}

func tamper(stateDir, statement string) error {
	db, err := sql.Open("sqlite", filepath.Join(stateDir, "state.db")+"?_pragma=busy_timeout(60000)")
	if err != nil {
		return err
	}
	_, err = db.Exec(statement)
	return errors.Join(err, db.Close())
}
