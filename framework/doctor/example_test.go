package doctor_test

import (
	"context"
	"fmt"
	"log"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/doctor"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

func ExampleRun() {
	// This scheduler stands for a cluster that allows only the environment prod.
	scheduler, err := local.Start(local.Config{Simulate: true, Flags: local.Flags{Environments: "prod"}})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = scheduler.Close() }()
	client, err := realis.New(scheduler.ClientConfig())
	if err != nil {
		log.Print(err)
		return
	}
	defer func() { _ = client.Close() }()

	config := framework.Config{Client: client, Aurora: framework.Aurora{Role: "www-data"}}
	report, err := doctor.Run(context.Background(), config, doctor.Options{SharedDir: "/mnt/shared"})
	if err != nil {
		log.Print(err)
		return
	}
	for _, check := range report.Checks {
		if check.Result == doctor.Fails {
			fmt.Println(check.Name, "lacks", check.Missing)
		}
	}
	// Output: settings lacks [-allowed_job_environments]
}
