package cli

import (
	"context"
	"crypto/sha256"
	"io"
	"os"
	"reflect"
	"time"

	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/queue"
)

// queueFile is one reading of the file of 'serve --queues'.
type queueFile struct {
	config   queue.Config
	warnings []manifest.Warning
	err      error
}

func readQueueFile(path string) (f queueFile) {
	f.config, f.warnings, f.err = manifest.ReadQueuesFile(path)
	return f
}

func (f queueFile) equal(g queueFile) bool {
	if f.err != nil || g.err != nil {
		return f.err != nil && g.err != nil && f.err.Error() == g.err.Error()
	}
	return reflect.DeepEqual(f.config, g.config)
}

func (s *serving) applyQueues(ctx context.Context, f queueFile) error {
	if f.err != nil {
		return f.err
	}
	for _, warning := range f.warnings {
		s.log.Warn("in the queue file", "warning", warning.String())
	}
	return s.service.SetQueues(ctx, f.config)
}

// reloadQueues follows the file by its content, since editors and Kubernetes replace files in ways that
// times and watches miss. A change counts once it has been read twice, as half a file can be a valid one.
func (s *serving) reloadQueues(ctx context.Context, path string, inForce queueFile, interval time.Duration) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return // a pipe can be read only once
	}
	var lastSum string
	for last, settled := inForce, false; pause(ctx, interval) == nil; {
		sum := checksum(path)
		if settled && sum == lastSum {
			continue // decoding thousands of queues is costly
		}
		now := readQueueFile(path)
		lastSum, settled = sum, now.equal(last)
		if settled && !now.equal(inForce) {
			err := s.applyQueues(ctx, now)
			if inForce = now; err != nil {
				s.log.Error("the queue file is not usable, so the queues stay as they were", "error", err)
			} else {
				s.log.Info("reloaded the queues", "file", path)
			}
			s.queueFileBad.Store(err != nil)
		}
		last = now
	}
}

// checksum stands for a file's content, or for the reason why that cannot be read.
func checksum(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = file.Close() }()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return err.Error()
	}
	return string(hash.Sum(nil))
}
