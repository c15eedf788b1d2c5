package containertest

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"runtime"
	"sync"
	"testing"
	"time"
)

// Registry serves images on loopback, over plain HTTP, until the test ends. Nothing can be pushed to it.
type Registry struct {
	// Address is host:port, which begins the name of each of its images.
	Address string

	t testing.TB

	mu             sync.Mutex
	repositories   map[string]*repository
	user, password string
	held           chan struct{}
	requests       int
	broken         bool
}

// repository has one image, under the tag "latest" and its digest.
type repository struct {
	manifest, config, layer []byte
	pulls                   int
}

const manifestType = "application/vnd.oci.image.manifest.v1+json"

// NewRegistry starts an empty registry.
func NewRegistry(t testing.TB) *Registry {
	r := &Registry{t: t, repositories: map[string]*repository{}}
	server := httptest.NewServer(http.HandlerFunc(r.serve))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	r.Address = server.Listener.Addr().String()
	return r
}

// Name returns the full name of an image, whether or not the registry has it.
func (r *Registry) Name(name string) string { return r.Address + "/" + name + ":latest" }

// Add serves an image, in place of any of that name, and returns its full name.
// Its one layer is unlike any other, so no runtime has it yet.
func (r *Registry) Add(name string, image Image) string {
	r.t.Helper()
	files := map[string]File{"/.unique": {Mode: 0o644, Content: []byte(rand.Text())}}
	maps.Copy(files, image.Files)
	plain, layer, err := archive(files)
	if err != nil {
		r.t.Fatal(err)
	}
	settings, err := json.Marshal(struct {
		Entrypoint, Cmd, Env []string `json:",omitempty"`
		WorkingDir, User     string   `json:",omitempty"`
	}{image.Entrypoint, image.Cmd, image.Env, image.WorkingDir, image.User})
	if err != nil {
		r.t.Fatal(err)
	}
	config := fmt.Appendf(nil, `{"created":"2001-09-09T01:46:40Z","os":"linux","architecture":%q,"config":%s,`+
		`"rootfs":{"type":"layers","diff_ids":[%q]},"history":[{"created":"2001-09-09T01:46:40Z"}]}`, runtime.GOARCH, settings, digest(plain))
	describe := func(kind string, blob []byte) string {
		return fmt.Sprintf(`{"mediaType":"application/vnd.oci.image.%s","digest":%q,"size":%d}`, kind, digest(blob), len(blob))
	}
	manifest := fmt.Appendf(nil, `{"schemaVersion":2,"mediaType":%q,"config":%s,"layers":[%s]}`,
		manifestType, describe("config.v1+json", config), describe("layer.v1.tar+gzip", layer))

	r.mu.Lock()
	defer r.mu.Unlock()
	r.repositories[name] = &repository{manifest: manifest, config: config, layer: layer}
	return r.Name(name)
}

// Pulls returns how many downloads of an image's layer have begun.
func (r *Registry) Pulls(name string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.repositories[name].pulls
}

// Requests returns how many requests of any kind the registry has had.
func (r *Registry) Requests() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.requests
}

// RequireLogin refuses every request without these credentials.
func (r *Registry) RequireLogin(user, password string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.user, r.password = user, password
}

// Break answers every request with an error of the server's.
func (r *Registry) Break() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.broken = true
}

// Hold makes pulls slow: no layer is sent until release is called.
func (r *Registry) Hold() (release func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	held := make(chan struct{})
	r.held = held
	return sync.OnceFunc(func() { close(held) })
}

func digest(blob []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(blob)) }

var route = regexp.MustCompile(`^/v2/(.+)/(manifests|blobs)/([^/]+)$`)

func (r *Registry) serve(w http.ResponseWriter, request *http.Request) {
	w.Header().Set("Docker-Distribution-Api-Version", "registry/2.0")
	body, held := r.find(w, request)
	if body == nil {
		return
	}
	if held != nil {
		select {
		case <-held:
		case <-request.Context().Done():
			return
		}
	}
	w.Header().Set("Docker-Content-Digest", digest(body))
	http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(body))
}

// find returns what a request asks for and what it must wait for, or else refuses it in the words of the reference registry.
func (r *Registry) find(w http.ResponseWriter, request *http.Request) (body []byte, held <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests++
	w.Header().Set("Content-Type", "application/json")
	refuse := func(status int, code, message string) {
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"errors":[{"code":%q,"message":%q}]}`, code, message)
	}
	user, password, _ := request.BasicAuth()
	parts := route.FindStringSubmatch(request.URL.Path)
	switch {
	case r.broken:
		refuse(http.StatusInternalServerError, "UNKNOWN", "unknown error")
		return nil, nil
	case r.user != "" && (user != r.user || password != r.password):
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		refuse(http.StatusUnauthorized, "UNAUTHORIZED", "authentication required")
		return nil, nil
	case request.Method != http.MethodGet && request.Method != http.MethodHead:
		refuse(http.StatusMethodNotAllowed, "UNSUPPORTED", "the operation is unsupported")
		return nil, nil
	case request.URL.Path == "/v2/":
		return []byte("{}"), nil
	case parts == nil || r.repositories[parts[1]] == nil:
		refuse(http.StatusNotFound, "MANIFEST_UNKNOWN", "manifest unknown")
		return nil, nil
	}
	image := r.repositories[parts[1]]
	switch parts[2] + " " + parts[3] {
	case "manifests latest", "manifests " + digest(image.manifest):
		w.Header().Set("Content-Type", manifestType)
		return image.manifest, nil
	case "blobs " + digest(image.config):
		return image.config, nil
	case "blobs " + digest(image.layer):
		w.Header().Set("Content-Type", "application/octet-stream")
		if request.Method == http.MethodHead {
			return image.layer, nil
		}
		image.pulls++
		return image.layer, r.held
	}
	refuse(http.StatusNotFound, "MANIFEST_UNKNOWN", "manifest unknown")
	return nil, nil
}
