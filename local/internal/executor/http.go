package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/substorm-dev/substorm/internal/thermosdoc"
)

// taskClient reaches tasks on this machine, never through a proxy.
var taskClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}}

func taskURL(port int, endpoint string) string {
	return "http://localhost:" + strconv.Itoa(port) + endpoint
}

// ask makes one request of a task. A reply with an error status has an empty body.
func ask(ctx context.Context, method, url string, timeout time.Duration) (body string, code int, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return "", 0, err
	}
	if request.URL.Hostname() != "localhost" {
		return "", 0, errors.New("the endpoint is not a path")
	}
	reply, err := taskClient.Do(request)
	if err != nil {
		return "", 0, err
	}
	defer func() { _ = reply.Body.Close() }()
	if reply.StatusCode/100 != 2 {
		return "", reply.StatusCode, nil
	}
	data, err := io.ReadAll(io.LimitReader(reply.Body, maxCheckOutput))
	return string(data), reply.StatusCode, err
}

func httpCheck(ctx context.Context, port int, check *thermosdoc.HTTPCheck, timeout time.Duration) string {
	if check == nil {
		return "Internal health check error: cannot concatenate 'str' and 'NoneType' objects"
	}
	url := taskURL(port, check.Endpoint)
	body, code, err := ask(ctx, http.MethodGet, url, timeout)
	body = strings.ToLower(strings.Trim(body, " \t\n\r\v\f"))
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return "Failed to signal " + url + ": <urlopen error [Errno 111] Connection refused>"
	case errors.Is(err, context.DeadlineExceeded):
		return "Failed to signal " + url + ": Error within timeout"
	case err != nil:
		return "Failed to signal " + url + ": Unexpected error: " + err.Error()
	case check.Response != "" && (body != strings.ToLower(check.Response) || thermosdoc.NonASCII(body) >= 0):
		return fmt.Sprintf(`Response differs from expected response (expected "%s", got "%s")`, shorten(check.Response), shorten(body))
	case check.Code != 0 && check.Code != int64(code):
		return fmt.Sprintf("Response code differs from expected response (expected %d, got %d)", check.Code, code)
	}
	return ""
}

func shorten(text string) string {
	if len(text) >= 10 {
		text = text[:7] + "..."
	}
	return strings.ToValidUTF8(text, "?")
}

// askToQuit makes the lifecycle's requests, and waits after each that gets any reply.
func (e *execution) askToQuit(ctx context.Context, plan *thermosdoc.Plan) {
	if plan.Lifecycle == nil || !e.agent.isReal() {
		return
	}
	port, ok := plan.Ports[plan.Lifecycle.Port]
	if !ok {
		return
	}
	timeout := cmp.Or(e.agent.config.Timing.LifecycleTimeout, time.Second)
	for _, step := range plan.Lifecycle.Steps {
		if _, _, err := ask(ctx, http.MethodPost, taskURL(port, step.Endpoint), timeout); err == nil {
			sleep(ctx, e.agent.config.Timing.scaled(step.Wait))
		}
	}
}
