//go:build unix

package server_test

import (
	"context"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/server"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

func manual() string { return string(must(os.ReadFile("../../docs/team.md"))) }

func block(header string) string {
	return regexp.MustCompile("(?s)```" + header + "\n(.*?)```").FindStringSubmatch(manual())[1]
}

func TestTheManualsCurlLinesWork(t *testing.T) {
	slow.Test(t)
	for _, program := range []string{"curl", "jq"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip("this needs", program)
		}
	}
	scheduler := must(local.Start(local.Config{}))
	client := must(realis.New(scheduler.ClientConfig()))
	controller := must(framework.New(framework.Config{Client: client, PollInterval: 50 * time.Millisecond}))
	defer func() { _, _, _ = controller.Close(), client.Close(), scheduler.Close() }()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	go func() { _ = controller.Serve(ctx) }()
	listening := httptest.NewServer(must(server.New(server.Config{Service: controller.Service()})))
	defer listening.Close()
	secret, _, err := controller.Service().CreateToken(ctx, framework.TokenOptions{User: root})
	if err != nil {
		t.Fatal(err)
	}

	script := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", block("sh needs=curl"))
	script.Dir = t.TempDir()
	script.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + script.Dir, "SUBSTORM_SERVER=" + listening.URL, "SUBSTORM_TOKEN=" + secret}
	if err := os.WriteFile(filepath.Join(script.Dir, "hello.yaml"), []byte(block("yaml file=hello.yaml")), 0o644); err != nil {
		t.Fatal(err)
	}
	if out, err := script.CombinedOutput(); err != nil || string(out) != block("text") {
		t.Errorf("%v, after it printed\n%s", err, out)
	}
}
