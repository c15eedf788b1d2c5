package sqlstore_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/framework/sqlstore"
)

// What one Controller records, a later one finds, in this process or in another.
func ExampleOpen() {
	dir, err := os.MkdirTemp("", "substorm")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer func() { _ = os.RemoveAll(dir) }()

	withController := func(use func(*framework.Controller) error) error {
		store, err := sqlstore.Open(filepath.Join(dir, "state.db"))
		if err != nil {
			return err
		}
		controller, err := framework.New(framework.Config{Store: store})
		if err != nil {
			return errors.Join(err, store.Close())
		}
		return errors.Join(use(controller), controller.Close(), store.Close())
	}

	ctx := context.Background()
	submitErr := withController(func(c *framework.Controller) error {
		_, err := c.Submit(ctx, &spec.Framework{
			Metadata: spec.Metadata{Name: "hello"},
			Spec: spec.FrameworkSpec{
				Aurora:    spec.Aurora{Role: "www-data"},
				TaskRoles: []spec.TaskRole{{Name: "worker", Task: spec.Task{Command: spec.Shell("echo hello")}}},
			},
		})
		return err
	})
	getErr := withController(func(c *framework.Controller) error {
		f, err := c.Get(ctx, "hello")
		if err == nil {
			fmt.Println(f.Key(), f.Status.State)
		}
		return err
	})
	if err := errors.Join(submitErr, getErr); err != nil {
		fmt.Println(err)
	}
	// Output: default/hello AttemptCreationPending
}

func ExampleBackup() {
	dir, err := os.MkdirTemp("", "substorm")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer func() { _ = os.RemoveAll(dir) }()
	store, err := sqlstore.Open(filepath.Join(dir, "state.db"))
	if err != nil {
		fmt.Println(err)
		return
	}
	defer func() { _ = store.Close() }()

	ctx, path := context.Background(), filepath.Join(dir, "backup.db")
	fmt.Println("error:", sqlstore.Backup(ctx, store, path))
	fmt.Println("it overwrites nothing:", errors.Is(sqlstore.Backup(ctx, store, path), os.ErrExist))
	// Output:
	// error: <nil>
	// it overwrites nothing: true
}
