package report_test

import (
	"bytes"
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"log"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/report"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func ExampleWrite() {
	scheduler := must(local.Start(local.Config{}))
	client := must(realis.New(scheduler.ClientConfig()))
	controller := must(framework.New(framework.Config{Client: client, PollInterval: 50 * time.Millisecond}))
	defer func() { _, _, _ = controller.Close(), client.Close(), scheduler.Close() }()

	ctx := context.Background()
	must(controller.Run(ctx, &framework.Framework{
		Metadata: framework.Metadata{Name: "hello"},
		Spec: framework.FrameworkSpec{TaskRoles: []framework.TaskRole{
			{Name: "worker", TaskNumber: new(2), Task: framework.Task{Command: framework.Shell("true")}},
		}},
	}))

	var table, page bytes.Buffer
	fmt.Println(report.Write(ctx, controller.Service(), "hello", report.CSV, &table))
	for _, row := range must(csv.NewReader(&table).ReadAll()) {
		fmt.Println(row[:5])
	}
	fmt.Println(report.Write(ctx, controller.Service(), "hello", report.HTML, &page), report.IsHTML(&page))
	fmt.Println(report.Write(ctx, controller.Service(), "hello", "pdf", io.Discard))
	// Output:
	// <nil>
	// [taskRole index frameworkAttempt attempt state]
	// [worker 0 0 0 Completed]
	// [worker 1 0 0 Completed]
	// <nil> true
	// the request is not valid: a report's format is html, csv or json, not "pdf"
}
