package executor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/substorm-dev/substorm/internal/secreturl"
)

var fetchClient = &http.Client{Transport: &http.Transport{
	Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, DisableCompression: true,
}}

// fetchAll does the work of the Mesos fetcher. Nothing is written outside dir.
func fetchAll(ctx context.Context, uris []URI, dir string) error {
	if len(uris) == 0 {
		return nil
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer closeQuietly(root)
	for _, uri := range uris {
		if err := fetch(ctx, uri, root); err != nil {
			if quoting, ok := errors.AsType[*url.Error](err); ok {
				err = quoting.Err // without the URL, which may hold a secret
			}
			return fmt.Errorf("fetch %q: %w", secreturl.Redact(uri.Value), err)
		}
	}
	return nil
}

func fetch(ctx context.Context, uri URI, root *os.Root) error {
	if strings.ContainsAny(uri.Value, "\\'\x00") {
		return errors.New("illegal characters in the URI")
	}
	// Mesos takes all after the last slash for the name, a query included.
	name := uri.Value[strings.LastIndexByte(uri.Value, '/')+1:]
	if uri.OutputFile != "" {
		name = uri.OutputFile
	}
	if !filepath.IsLocal(name) {
		return fmt.Errorf("%q is not a file name inside the executor's directory", name)
	}
	source, mode, err := openURI(ctx, uri.Value)
	if err != nil {
		return err
	}
	defer closeQuietly(source)
	if err := writeFile(ctx, root, name, mode, source); err != nil || !uri.Extract {
		return err
	}
	return extract(ctx, root, name)
}

func openURI(ctx context.Context, uri string) (io.ReadCloser, fs.FileMode, error) {
	if strings.HasPrefix(uri, "http://") || strings.HasPrefix(uri, "https://") {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, uri, nil)
		if err != nil {
			return nil, 0, err
		}
		reply, err := fetchClient.Do(request)
		if err != nil {
			return nil, 0, err
		}
		if reply.StatusCode != http.StatusOK {
			return nil, 0, errors.Join(fmt.Errorf("HTTP status %d", reply.StatusCode), reply.Body.Close())
		}
		return reply.Body, 0o644, nil
	}

	name, local := strings.CutPrefix(uri, "file://localhost/")
	if local {
		name = "/" + name
	}
	if name = strings.TrimPrefix(name, "file://"); !path.IsAbs(name) {
		return nil, 0, errors.New("not an absolute path or a file, http or https URI")
	}
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a FIFO must not block
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errors.New("not a regular file")
	}
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, info.Mode().Perm(), nil
}

// makeRoom creates the parents of name, and removes a file or link that has the name.
func makeRoom(root *os.Root, name string) error {
	if err := root.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	if err := root.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func writeFile(ctx context.Context, root *os.Root, name string, mode fs.FileMode, content io.Reader) error {
	if err := makeRoom(root, name); err != nil {
		return err
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode.Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(file, cancellable{ctx, content})
	return errors.Join(err, file.Close())
}

// cancellable lets a kill interrupt a long copy.
type cancellable struct {
	ctx    context.Context
	reader io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.reader.Read(p)
}
