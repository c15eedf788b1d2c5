package local_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/realis/aurora"
)

func TestBadConfigIsRefused(t *testing.T) {
	user := local.User{Name: "a", Password: "b"}
	for cause, config := range map[string]local.Config{
		"loopback":       {Listen: "0.0.0.0:0"},
		"runs commands":  {Listen: "example.invalid:0"},
		"host:port":      {Listen: "8081"},
		"up to 65535":    {Listen: "127.0.0.1:70000"},
		"Agents":         {Agents: -1},
		"CPUs is NaN":    {CPUs: math.NaN()},
		"CPUs is 0.1":    {CPUs: 0.1},
		"Memory is 4096": {Memory: 4096},
		"Disk":           {Disk: -1},
		"GPUs":           {GPUs: -1},
		"Attributes":     {Agents: 1, Attributes: make([]map[string]string, 2)},
		"exclude each":   {Open: true, Users: []local.User{user}},
		"listed twice":   {Users: []local.User{user, user}},
		"no password":    {Users: []local.User{{Name: "a"}}},
		"InMemory":       {InMemory: true, Listen: ":0"},
		"needs Simulate": {Flags: local.Flags{AllowDockerWithoutExecutor: true}},
		"Exec needs":     {Exec: func(context.Context, local.Command) int { return 0 }},
		"Environments":   {Flags: local.Flags{Environments: "("}},
		"in Flags":       {Flags: local.Flags{MaxTasksPerJob: -1}},
		"in Timing":      {Timing: local.Timing{SLAInterval: -time.Second}},
	} {
		_, err := local.Start(config)
		failsWith(t, err, cause)
		equal(t, errors.Is(err, local.ErrInvalid), true)
	}
}

func TestAnAddressInUseIsReported(t *testing.T) {
	r := newRig(t, local.Config{Simulate: true, Listen: "localhost:0"})
	_, err := local.Start(local.Config{Listen: strings.TrimPrefix(r.URL(), "http://")})
	failsWith(t, err, "address already in use")
}

func TestRequestsThatAPageCouldForgeAreRefused(t *testing.T) {
	simulate(t, local.Config{Open: true}, func(r rig) {
		create := string(encodeCall("createJob", &aurora.AuroraSchedulerManagerCreateJobArgs{Description: must(newJob("a", 1).Thrift())}))
		for _, header := range [][]string{
			{"Origin", "http://example.invalid"}, {"Origin", "null"}, {"Origin", "http://127.0.0.1:3000"}, {"Origin", ""},
			{"Host", "example.invalid:8081"}, {"Host", "127.0.0.1.example.invalid"}, {"Sec-Fetch-Site", "cross-site"},
		} {
			for _, path := range []string{"/api", "/apibeta/getJobs", "/offers", "/health", "/j/task/a", "/logdata/a/b/0/stdout", "/filedata/a/b", "/download/a/b"} {
				if status, _ := r.request(http.MethodPost, path, create, header...); status != http.StatusForbidden {
					r.Errorf("%s with %v: HTTP %d", path, header, status)
				}
			}
		}
		r.expect(newJob("a", 1), "")
		for _, header := range [][]string{{"Origin", r.URL()}, {"Host", "localhost:9"}, {"Host", "[::1]:8081"}, {"Sec-Fetch-Site", "none"}} {
			status, _ := r.request(http.MethodPost, "/api", create, header...)
			equal(r, status, http.StatusOK)
		}
		r.expect(newJob("a", 1), "0:RUNNING")
	})
}

func TestByDefaultOnlyTheOwnerWrites(t *testing.T) {
	simulate(t, local.Config{}, func(r rig) {
		other := newRig(r.T, local.Config{Simulate: true, InMemory: true})
		anonymous, guessing := r.ClientConfig(), r.ClientConfig()
		anonymous.Username, anonymous.Password = "", realis.Secret{}
		guessing.Password = other.ClientConfig().Password
		for _, config := range []realis.Config{anonymous, guessing} {
			client := must(realis.New(config))
			equal(r, errors.Is(client.CreateJob(r.ctx, newJob("a", 1)), realis.ErrAuth), true)
			check(r, client.Close())
		}
		r.expect(newJob("a", 1), "")
	})
}

// Aurora's schema decides which methods exist and which are reads.
func TestEveryMethodIsServedAndEveryWriteNeedsCredentials(t *testing.T) {
	simulate(t, local.Config{Users: []local.User{{Name: "root", Password: "secret"}}}, func(r rig) {
		served := 0
		for service, about := range schema().Services {
			for method := range about.Methods {
				call := `[1,"` + method + `",1,1,{}]`
				status, _ := r.request(http.MethodPost, "/api", call)
				equal(r, fmt.Sprint(method, status == http.StatusUnauthorized), fmt.Sprint(method, service != "ReadOnlyScheduler"))
				_, reply := r.request(http.MethodPost, "/api", call, "Authorization", "Basic cm9vdDpzZWNyZXQ=")
				if decodeResponse(r, []byte(reply)) != nil {
					served++
				}
			}
		}
		equal(r, served, 45)
	})
}

func TestPasswordsAreNeverPrinted(t *testing.T) {
	var log bytes.Buffer
	config := local.Config{
		Users:  []local.User{{Name: "root", Password: "hunter2"}},
		Logger: slog.New(slog.NewJSONHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
	simulate(t, config, func(r rig) { r.create(newJob("a", 1)) })
	config.Logger = nil
	printed := fmt.Sprintf("%v %+v %#v %s %s", config, config, config, must(json.Marshal(config)), &log)
	if strings.Contains(printed, "hunter2") || !strings.Contains(printed, "root") || !strings.Contains(printed, "createJob") {
		t.Error(printed)
	}
}

// fmt calls no method of a value that it reaches through an unexported field.
func TestTheHiddenPasswordOfANewUserWorksAndCannotBePrinted(t *testing.T) {
	config := local.Config{Users: []local.User{local.NewUser("root", "secret")}}
	simulate(t, config, func(r rig) {
		status, _ := r.request(http.MethodPost, "/api", `[1,"snapshot",1,1,{}]`, "Authorization", "Basic cm9vdDpzZWNyZXQ=")
		equal(r, status, http.StatusOK)
		holder := struct {
			scheduler local.Config
			client    realis.Config
		}{config, r.ClientConfig()}
		var printed bytes.Buffer
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q"} {
			fmt.Fprintf(&printed, verb, holder)
		}
		slog.New(slog.NewTextHandler(&printed, nil)).Info("", "holder", holder, "config", config)
		slog.New(slog.NewJSONHandler(&printed, nil)).Info("", "holder", holder, "config", config)
		if strings.Contains(printed.String(), "secret") || !strings.Contains(printed.String(), "root") {
			r.Error(printed.String())
		}
	})
}

func TestWhatIsLeftOutIsRefusedByName(t *testing.T) {
	simulate(t, local.Config{}, func(r rig) {
		failsWith(r, r.client.Backup(r.ctx), "does not support performBackup")
		status, page := r.request(http.MethodGet, "/scheduler/www", "")
		equal(r, status, http.StatusNotFound)
		equal(r, strings.Contains(page, "does not serve /scheduler/www"), true)
	})
}

func TestOversizedClaimsAreRefusedWithoutAllocating(t *testing.T) {
	simulate(t, local.Config{}, func(r rig) {
		for contentType, body := range map[string]string{
			jsonType:   `[1,"getTasksStatus",1,1,{"1":{"rec":{"4":{"set":["str",2000000000,"a"]}}}}]`,
			binaryType: "\x80\x01\x00\x01\x7f\xff\xff\xffgetJobs",
		} {
			status, _ := r.request(http.MethodPost, "/api", body, "Content-Type", contentType)
			equal(r, status, http.StatusInternalServerError)
		}
		job := must(newJob("a", 1).Thrift())
		job.TaskConfig.IsService = true
		_, err := r.client.Raw().StartJobUpdate(r.ctx, &aurora.JobUpdateRequest{
			TaskConfig: job.TaskConfig, InstanceCount: math.MaxInt32, Settings: &aurora.JobUpdateSettings{UpdateGroupSize: 1},
		}, "")
		failsWith(r, err, "Instance count must be between 1 and 4000 inclusive.")
	})
}
