package pgstore_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/pgstore"
)

// A service that has a pool already lends it to the store.
func ExampleNew() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	store, err := pgstore.New(ctx, pool)
	if err != nil {
		log.Fatal(err)
	}
	controller, err := framework.New(framework.Config{Store: store})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(controller.List(ctx, ""))
	fmt.Println(controller.Close(), store.Close())
	pool.Close()
}

func ExampleDescribe() {
	fmt.Println(pgstore.Describe("postgres://ann:secret@db.example.com:5432/jobs?sslmode=disable"))
	// Output: postgres://db.example.com:5432/jobs <nil>
}
