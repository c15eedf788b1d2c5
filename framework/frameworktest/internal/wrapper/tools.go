package wrapper

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// This file plays the clock, the network and the small programs, each only as the wrapper uses it.

func (c call) seconds() error {
	_, err := fmt.Fprintln(c.Stdout, int(time.Since(c.began).Seconds()))
	return err
}

func (c call) stamp() error {
	now := time.Now()
	return c.eval("_time=%d.%06d", now.Unix(), now.Nanosecond()/1000)
}

// awaitMarker waits for any one of its arguments.
func (c call) awaitMarker() error {
	c.await(c.ctx, func() bool { return slices.ContainsFunc(c.args, c.has) })
	return c.ctx.Err()
}

func (c call) request() error {
	url := "http://" + net.JoinHostPort(c.get("_host"), c.get("_port")) + c.args[0]
	request, err := http.NewRequestWithContext(c.ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	reply, err := c.agents.Client.Do(request)
	if _, refused := errors.AsType[*net.OpError](err); refused {
		return c.eval("echo Connection refused; ((0))")
	} else if err != nil {
		return c.eval("echo no reply; ((0))")
	}
	defer func() { _ = reply.Body.Close() }()
	body, _ := io.ReadAll(reply.Body) // the wrapper finds out if it was cut short
	c.must(os.WriteFile(c.file(c.args[1]), body, 0o644))
	return c.eval("_status=%d _length=%d", reply.StatusCode, reply.ContentLength)
}

// filter writes what it makes of the file that is named after n arguments, or else of standard input.
func (c call) filter(n int, change func([]byte) []byte) error {
	var data []byte
	var err error
	if len(c.args) > n {
		data, err = os.ReadFile(c.file(c.args[n]))
	} else {
		data, err = io.ReadAll(c.Stdin)
	}
	if err == nil {
		_, err = c.Stdout.Write(change(data))
	}
	return status(err == nil)
}

func (c call) cat() error { return c.filter(0, bytes.Clone) }

func (c call) head() error {
	return c.filter(2, func(data []byte) []byte { return data[:min(len(data), number(c.args[1]))] })
}

func (c call) tail() error {
	return c.filter(2, func(data []byte) []byte { return data[max(0, len(data)-number(c.args[1])):] })
}

func (c call) tr() error {
	return c.filter(2, func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("\n"), nil) })
}

func (c call) wc() error {
	return c.filter(1, func(data []byte) []byte { return fmt.Appendln(nil, len(data)) })
}

func (c call) sha256sum() error {
	return c.filter(0, func(data []byte) []byte { return fmt.Appendf(nil, "%x\n", sha256.Sum256(data)) })
}

func (c call) base64() error {
	return c.filter(1, func(data []byte) []byte {
		if len(c.args) == 0 {
			return base64.StdEncoding.AppendEncode(nil, data)
		}
		decoded, err := base64.StdEncoding.AppendDecode(nil, data)
		c.must(err)
		return decoded
	})
}

func (c call) lastFile() string { return c.file(c.args[len(c.args)-1]) }

func (c call) mkdir() error {
	made := true
	for _, dir := range c.args[1:] { // the first is -p
		made = os.MkdirAll(c.file(dir), 0o755) == nil && made
	}
	return status(made)
}

func (c call) rm() error { return status(os.RemoveAll(c.lastFile()) == nil) }

func (c call) ln() error {
	defer c.announce()
	info, err := os.Stat(c.lastFile())
	isDir, linked := err == nil && info.IsDir(), true
	for _, source := range c.args[:len(c.args)-1] {
		target := c.lastFile()
		if isDir {
			target = filepath.Join(target, filepath.Base(source))
		}
		linked = os.Link(c.file(source), target) == nil && linked
	}
	return status(linked)
}
