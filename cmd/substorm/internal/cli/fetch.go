package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework"
)

func (a *app) fetchCommand() *cobra.Command {
	var task framework.TaskSelector
	var to, trial string
	var force bool
	cmd := a.takesName(&cobra.Command{
		Use: "fetch NAME PATH", Short: "Copy a file out of a task's sandbox",
		Long: `Copy a file out of a task's sandbox, into the current directory unless --to says where.
PATH is one file, not a directory, and is relative to the sandbox. A download that fails
replaces nothing. Where there are several tasks, name one. Of an
Experiment, the file comes from the best trial unless --trial names another. Of a
Pipeline, it comes from the stage that logs would show, unless --stage names another.`,
		Example: "  substorm fetch train out/model.pt --task-role chief --to models/",
		RunE: func(cmd *cobra.Command, args []string) error {
			if to == "-" && a.shared.json() {
				return usagef("--to - and -o json both need standard output")
			}
			controller, f, err := a.sandboxReader(cmd.Context(), args[0], trial)
			if err != nil {
				return err
			}
			ctx, target := trapSignals().first, destination(to, args[1])
			download := func(w io.Writer) error {
				_, err := controller.Fetch(ctx, framework.Ref(f), task, args[1], w)
				switch {
				case err == nil:
					return nil
				case errors.Is(err, framework.ErrSeveralTasks):
					return fmt.Errorf("%w; name one with --task-role and --index", err)
				}
				return cmp.Or(ctx.Err(), fmt.Errorf("%w%s", err, observerHint(err)))
			}
			if to == "-" {
				return download(a.stdout)
			}
			return a.save(target, force || to == target, download)
		},
	})
	a.selectsTasks(cmd, &trial, &task)
	cmd.Flags().StringVar(&to, "to", "", "the file or directory to write to, or - for standard output (a `path`)")
	cmd.Flags().BoolVar(&force, "force", false, "replace a file that --to does not name itself")
	return cmd
}

type fetched struct {
	Path  string `json:"path"`
	Bytes int64  `json:"bytes"`
}

func destination(to, source string) string {
	if info, err := os.Stat(to); to == "" || strings.HasSuffix(to, "/") || err == nil && info.IsDir() {
		return filepath.Join(to, path.Base(source))
	}
	return to
}

// save writes a file, and says that it has.
func (a *app) save(path string, replace bool, write func(io.Writer) error) error {
	var counter countingWriter
	err := saveAs(path, replace, func(w io.Writer) error { return write(io.MultiWriter(w, &counter)) })
	switch {
	case err != nil:
		return err
	case a.shared.json():
		return printJSON(a.stdout, fetched{path, int64(counter)})
	}
	a.sayf("wrote %s (%s)", path, count(int(counter), "byte"))
	return nil
}

// countingWriter is the number of bytes that have been written to it.
type countingWriter int64

func (c *countingWriter) Write(data []byte) (int, error) {
	*c += countingWriter(len(data))
	return len(data), nil
}

func saveAs(path string, replace bool, write func(io.Writer) error) error {
	info, err := os.Stat(path)
	switch {
	case err == nil && info.IsDir():
		return usagef("%s is a directory; PATH must name a file", path)
	case err == nil && !replace:
		return usagef("%s exists; give --force to replace it, or --to for another name", path)
	case err != nil || info.Mode().IsRegular():
		return replaceFile(path, write)
	}
	device, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return usageError{err}
	}
	return errors.Join(write(device), device.Close())
}

// replaceFile leaves the file at path as it was unless write succeeds.
func replaceFile(path string, write func(io.Writer) error) error {
	return replaceFileWithMode(path, 0o666, write)
}

func replaceFileWithMode(path string, mode os.FileMode, write func(io.Writer) error) error {
	temporary := filepath.Join(filepath.Dir(path), ".substorm-"+uuid.NewString())
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return usagef("cannot write %s: %w", path, errors.Unwrap(err))
	}
	if err = errors.Join(write(file), file.Close()); err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temporary))
	}
	return nil
}
