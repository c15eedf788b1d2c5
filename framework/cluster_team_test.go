package framework_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"net"
	"net/http"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

func TestClusterAnUploadIsServedOnlyWhileATaskOfItsVersionIsActive(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onCluster(t)
	// On the embedded scheduler only an admin may submit.
	user := framework.WithConfinedUser(w.ctx, framework.User{Name: w.config.Aurora.Role, Admin: true})
	addresses := make(chan string, 1)
	w.config.Aurora.Role = "somebody-else"
	w.config.Listen = func(ctx context.Context, network, address string) (net.Listener, error) {
		listener, err := new(net.ListenConfig).Listen(ctx, network, address)
		if err == nil {
			addresses <- listener.Addr().String()
		}
		return listener, err
	}
	w.Controller = w.controller(w.config)
	submitVersion := func() (path string) {
		file := framework.File{Content: make([]byte, 100_000)}
		_, _ = rand.Read(file.Content) // It never fails.
		file = file.Hashed()
		w.must(w.Service().PutFile(user, file.SHA256, bytes.NewReader(file.Content)))
		r := script("a", 1, "sleep 600")
		r.Task.Files = []framework.File{{Path: "model", SHA256: file.SHA256}}
		f, err := w.Submit(user, job(r))
		w.must(err)
		return "/files/" + f.Metadata.UID + "/" + file.SHA256
	}
	old := submitVersion()
	w.must(w.Adopt(w.ctx, name))
	defer w.stop()
	w.untilRunning(1)
	address := <-addresses
	wantStatus := func(path string, want int) {
		w.Helper()
		request, err := http.NewRequestWithContext(w.ctx, http.MethodGet, "http://"+address+path, nil)
		w.must(err)
		reply, err := http.DefaultClient.Do(request)
		w.must(err)
		w.must(reply.Body.Close())
		if reply.StatusCode != want {
			w.Errorf("HTTP %d, want %d", reply.StatusCode, want)
		}
	}

	present := submitVersion()
	wantStatus(old, http.StatusOK)
	first := w.taskID("a", 0)
	w.must(w.Restart(user, name, framework.RestartOptions{}))
	w.untilRunning(1, first)
	wantStatus(present, http.StatusOK)
	wantStatus(old, http.StatusGone)
}
