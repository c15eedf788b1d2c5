package kerberos_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/realis/kerberos"
)

// Use the ticket that kinit has got. Here there is none, so nothing is sent.
func Example() {
	// The zero Config finds both files as kinit does.
	cluster, config := "http://127.0.0.1:8081", kerberos.Config{ConfigFile: "testdata/krb5.conf", Cache: "testdata/no-cache"}

	authenticator, err := kerberos.New(config)
	if err != nil {
		log.Fatal(err)
	}
	client, err := realis.New(realis.Config{Cluster: cluster, Authorize: authenticator.Authorize})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = client.Close() }()

	_, err = client.Leader(context.Background())
	if errors.Is(err, kerberos.ErrNoTicket) {
		fmt.Println("run kinit")
	}
	// Output: run kinit
}
