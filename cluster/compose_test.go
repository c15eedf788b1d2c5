// Package cluster_test checks that the Compose files agree with themselves and with clusters.json.
package cluster_test

import (
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/substorm-dev/substorm/realis"
)

type composeFile struct {
	Services map[string]service
	Networks map[string]struct {
		IPAM struct {
			Config []struct {
				Subnet  netip.Prefix
				Dynamic netip.Prefix `yaml:"ip_range"`
			}
		}
	}
}

type service struct {
	Image       string
	Profiles    []string
	Environment map[string]string
	Ports       []string
	Volumes     []string
	Entrypoint  []string
	Command     []string
	Privileged  bool
	SecurityOpt []string `yaml:"security_opt"`
	Devices     []string
	DependsOn   map[string]struct{ Condition string } `yaml:"depends_on"`
	Healthcheck struct{ Test yaml.Node }
	Networks    map[string]struct {
		Address netip.Addr `yaml:"ipv4_address"`
	}
}

func (s service) address() netip.Addr { return s.Networks["cluster"].Address }

const composePath, overridePath = "../docker-compose.yml", "../docker-compose.apptainer.yml"

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func readCompose(t *testing.T, path string) composeFile {
	t.Helper()
	var file composeFile
	if err := yaml.Unmarshal([]byte(read(t, path)), &file); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestTheEntryLeadsToTheComposeCluster(t *testing.T) {
	services := readCompose(t, composePath).Services
	scheduler := services["scheduler"]
	entries, err := realis.LoadClusters("clusters.json")
	if err != nil {
		t.Fatal(err)
	}
	entry := entries[scheduler.Environment["CLUSTER_NAME"]]
	client, err := realis.New(realis.Config{Entry: &entry})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })

	published := func(name, port string) string { return strings.TrimSuffix(services[name].Ports[0], ":"+port) }
	got := []string{client.Cluster(), entry.ProxyURL, entry.AgentRoot, entry.AgentRoot}
	want := []string{
		"zk://" + published("zookeeper", "2181") + scheduler.Environment["ZK_SERVERSET_PATH"],
		"http://" + published("scheduler", "8081"),
		services["agent-1"].Environment["MESOS_WORK_DIR"],
		services["agent-2"].Environment["MESOS_WORK_DIR"],
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-docker-compose.yml +clusters.json)\n%s", diff)
	}
}

func TestServicesNameThemselvesAndZooKeeperByAddress(t *testing.T) {
	services := readCompose(t, composePath).Services
	zk := fmt.Sprintf("%s:2181", services["zookeeper"].address())
	for _, c := range []struct{ service, variable, word string }{
		{"master", "MESOS_ZK", "zk://" + zk + "/mesos"},
		{"agent-1", "MESOS_MASTER", "zk://" + zk + "/mesos"},
		{"agent-2", "MESOS_MASTER", "zk://" + zk + "/mesos"},
		{"scheduler", "ZK_ENDPOINTS", zk},
		{"tests", "SUBSTORM_CLUSTER", "zk://" + zk + services["scheduler"].Environment["ZK_SERVERSET_PATH"]},
		{"master", "MESOS_HOSTNAME", services["master"].address().String()},
		{"agent-1", "MESOS_HOSTNAME", services["agent-1"].address().String()},
		{"agent-2", "MESOS_HOSTNAME", services["agent-2"].address().String()},
		{"scheduler", "EXTRA_SCHEDULER_ARGS", "-hostname=" + services["scheduler"].address().String()},
	} {
		if got := services[c.service].Environment[c.variable]; !slices.Contains(strings.Fields(got), c.word) {
			t.Errorf("%s has %s=%q, without %q", c.service, c.variable, got, c.word)
		}
	}
}

func TestTheServersShareTheDatabaseAndTheBalancer(t *testing.T) {
	services, balancing := readCompose(t, composePath).Services, read(t, "haproxy.cfg")
	balancer, database := services["balancer"], services["postgres"]
	store := fmt.Sprintf("postgres://%s:%s@%s/", database.Environment["POSTGRES_USER"], database.Environment["POSTGRES_PASSWORD"], database.address())
	for _, n := range []string{"1", "2"} {
		server := services["server-"+n]
		command := strings.Join(server.Command, " ")
		for _, c := range []struct{ text, want string }{
			{server.Environment["SUBSTORM_STORE"], store},
			{server.Environment["SUBSTORM_CLUSTER"], services["tests"].Environment["SUBSTORM_CLUSTER"]},
			{balancer.Environment["REPLICA_"+n], server.address().String()},
			{command, fmt.Sprintf("--advertise %s:7000", balancer.address())},
			{command, "--listen :8443"},
			{command, "--metrics-listen :9090"},
			{balancing, `"${REPLICA_` + n + `}:7000"`},
			{balancing, `"${REPLICA_` + n + `}:8443"`},
			{balancing, "check port 9090"},
		} {
			if !strings.Contains(c.text, c.want) {
				t.Errorf("server-%s needs %q in %q", n, c.want, c.text)
			}
		}
	}
}

func TestDaemonsArePinnedCheckedAndOnLoopback(t *testing.T) {
	file := readCompose(t, composePath)
	network := file.Networks["cluster"].IPAM.Config[0]
	pinned := regexp.MustCompile(`:\d+\.\d+\.\d+\}$`)
	taken := map[netip.Addr]bool{}
	for name, s := range file.Services {
		for _, port := range s.Ports {
			if !strings.HasPrefix(port, "127.0.0.1:") {
				t.Errorf("%s publishes %s beyond loopback", name, port)
			}
		}
		if len(s.Profiles) > 0 {
			continue
		}
		if !pinned.MatchString(s.Image) {
			t.Errorf("%s has the image %s, which names no release", name, s.Image)
		}
		if s.Healthcheck.Test.IsZero() {
			t.Errorf("%s has no health check", name)
		}
		address := s.address()
		if !network.Subnet.Contains(address) || network.Dynamic.Contains(address) || taken[address] {
			t.Errorf("%s needs an address of its own in %s and outside %s, not %s", name, network.Subnet, network.Dynamic, address)
		}
		taken[address] = true
	}
}

// withDefault matches an image that a variable can replace.
var withDefault = regexp.MustCompile(`^\$\{(SUBSTORM_[A-Z]+_IMAGE):-(.+)\}$`)

func TestAVariableReplacesEachImage(t *testing.T) {
	for _, path := range []string{composePath, overridePath} {
		for name, s := range readCompose(t, path).Services {
			if s.Image != "" && !withDefault.MatchString(s.Image) {
				t.Errorf("%s has the image %s, which needs a variable and a default", name, s.Image)
			}
		}
	}
}

func TestTheVagrantfileDescribesItsVariables(t *testing.T) {
	head, code, _ := strings.Cut(read(t, "../vagrant/Vagrantfile"), "\nrequire ")
	for _, variable := range regexp.MustCompile(`SUBSTORM_VAGRANT_\w+`).FindAllString(code, -1) {
		if !strings.Contains(head, variable+" ") {
			t.Errorf("its first comment does not name %s", variable)
		}
	}
}

// mounts maps each path in a service's container to its source, which is empty for a volume of the container's own.
func (s service) mounts() map[string]string {
	mounts := map[string]string{}
	for _, volume := range s.Volumes {
		source, target, found := strings.Cut(strings.TrimSuffix(volume, ":ro"), ":")
		if !found {
			source, target = "", source
		}
		mounts[target] = source
	}
	return mounts
}

func TestOnlyTheOverrideLoosensTheAgentsAndGivesThemApptainer(t *testing.T) {
	override := readCompose(t, overridePath).Services
	installer := override["apptainer"]
	dir := installer.Entrypoint[len(installer.Entrypoint)-1]
	if !strings.Contains(read(t, "apptainer.sh"), "prefix="+dir+"/apptainer\n") {
		t.Errorf("apptainer.sh does not look in %s, where Apptainer is installed", dir)
	}
	if info, err := os.Stat("apptainer.sh"); err != nil || runtime.GOOS != "windows" && info.Mode()&0o111 == 0 {
		t.Errorf("apptainer.sh is no program: %v", err)
	}
	for name, plain := range readCompose(t, composePath).Services {
		if plain.Privileged || override[name].Privileged || len(plain.SecurityOpt)+len(plain.Devices) > 0 {
			t.Errorf("%s has more privileges than it needs", name)
		}
		if !strings.HasPrefix(name, "agent-") {
			continue
		}
		agent := override[name]
		want := map[string]string{dir: installer.mounts()[dir], "/usr/local/bin/apptainer": "./cluster/apptainer.sh", "/var/www": ""}
		if diff := cmp.Diff(want, agent.mounts()); diff != "" {
			t.Errorf("the mounts of %s (-want +got)\n%s", name, diff)
		}
		if !slices.Contains(agent.SecurityOpt, "seccomp=unconfined") || !slices.Contains(agent.SecurityOpt, "systempaths=unconfined") ||
			!slices.Contains(agent.Devices, "/dev/fuse") || agent.DependsOn["apptainer"].Condition != "service_completed_successfully" {
			t.Errorf("%s could not start Apptainer: %+v", name, agent)
		}
	}
}

func TestWhatIsMountedFromTheCheckoutExists(t *testing.T) {
	for _, path := range []string{composePath, overridePath} {
		for name, s := range readCompose(t, path).Services {
			for _, source := range s.mounts() {
				if _, err := os.Stat("../" + source); strings.HasPrefix(source, ".") && err != nil {
					t.Errorf("%s: %v", name, err)
				}
			}
		}
	}
}
