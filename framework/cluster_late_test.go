package framework_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local/clustertest"
	"github.com/substorm-dev/substorm/realis"
)

// slowPath hangs up on the first createJob, and keeps it until it is delivered.
type slowPath struct {
	http.Transport
	// overtakesFence delivers it just ahead of the fence.
	overtakesFence bool

	mu    sync.Mutex
	held  *http.Request
	body  []byte
	reply string
}

func (p *slowPath) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body == nil {
		return p.Transport.RoundTrip(r)
	}
	body, err := io.ReadAll(r.Body)
	if err := errors.Join(err, r.Body.Close()); err != nil {
		return nil, err
	}
	r = r.Clone(r.Context())
	r.Body = io.NopCloser(bytes.NewReader(body))
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held == nil && bytes.Contains(body, []byte("createJob")) {
		p.held, p.body = r, body
		return nil, errors.New("the request is stuck on its way")
	}
	if p.overtakesFence && bytes.Contains(body, []byte("scheduleCronJob")) {
		if err := p.deliver(r.Context()); err != nil {
			return nil, err
		}
	}
	return p.Transport.RoundTrip(r)
}

// deliver sends the held request, unless that has been done.
func (p *slowPath) deliver(ctx context.Context) error {
	if p.reply != "" {
		return nil
	}
	response, err := p.Transport.RoundTrip(p.held.WithContext(ctx))
	if err != nil {
		return err
	}
	reply, err := io.ReadAll(response.Body)
	p.reply = string(reply)
	return errors.Join(err, response.Body.Close())
}

func TestClusterALateCreateJobRunsNothingTwice(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	for when, overtakes := range map[string]bool{"before the fence": true, "after the end": false} {
		t.Run(when, func(t *testing.T) {
			t.Parallel()
			c, path := clustertest.Connect(t, quickSeconds), &slowPath{overtakesFence: overtakes}
			if c.Config.TLS != (realis.TLS{}) {
				t.Skip("needs a cluster without certificates of its own")
			}
			t.Cleanup(path.CloseIdleConnections)
			c.Config.Transport, c.Config.DisableCompression = path, true
			client, err := realis.New(c.Config)
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = client.Close() }) // it cannot fail
			c.Client = client
			w := worldOn(t, c)
			_, err = w.Controller.Run(w.ctx, job(script("a", 1, "true")))
			w.must(err)
			w.must(w.Close())
			w.must(path.deliver(w.ctx))
			if refused := strings.Contains(path.reply, "already exists"); refused == overtakes {
				t.Errorf("the late request was answered with %q", path.reply)
			}

			ran := w.task("a", 0).AttemptStatus.AuroraJob
			jobs, err := client.PollJobs(w.ctx, c.Role)
			w.must(err)
			tasks := 0
			for _, j := range jobs.Jobs {
				if j.Key.Name == ran || bytes.Contains(path.body, []byte(j.Key.Name)) {
					tasks += j.Pending + j.Active + j.Finished + j.Failed
					w.must(client.DescheduleCron(w.ctx, j.Key))
				}
			}
			if tasks != 1 {
				t.Errorf("%d tasks were made, want 1", tasks)
			}
		})
	}
}
