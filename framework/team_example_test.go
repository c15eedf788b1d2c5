package framework_test

import (
	"bytes"
	"context"
	"fmt"

	"github.com/substorm-dev/substorm/framework"
)

func ExampleWithConfinedUser() {
	controller, err := framework.New(framework.Config{})
	exitOn(err)
	defer func() { exitOn(controller.Close()) }()
	ada := framework.WithConfinedUser(context.Background(), framework.User{Name: "ada"})
	bob := framework.WithConfinedUser(context.Background(), framework.User{Name: "bob", Groups: []string{"vision"}})

	f := workers("report", 1)
	f.Metadata.SharedWith = []string{"vision"}
	stored, err := controller.Submit(ada, f)
	exitOn(err)
	fmt.Println("it runs as", stored.Spec.Aurora.Role)

	_, err = controller.Submit(bob, stored)
	fmt.Println(err)

	exitOn(controller.Stop(bob, "report"))
	stored, err = controller.Get(ada, "report")
	exitOn(err)
	fmt.Println("it was stopped by", stored.Status.StoppedBy)
	// Output:
	// it runs as ada
	// default/report: not allowed: user "bob" may not run as the Aurora role "ada", only as bob
	// it was stopped by bob
}

func ExampleTokenOptions() {
	controller, err := framework.New(framework.Config{})
	exitOn(err)
	defer func() { exitOn(controller.Close()) }()
	service, ctx := controller.Service(), context.Background()

	secret, token, err := service.CreateToken(ctx, framework.TokenOptions{User: framework.User{Name: "ada"}})
	exitOn(err)
	ada, _, err := service.Authenticate(ctx, secret)
	exitOn(err)

	exitOn(service.RevokeToken(ctx, token.ID))
	<-ada.Done()
	fmt.Println(context.Cause(ada))
	// Output: not signed in: the token is unknown, or has been revoked
}

func ExampleFile_uploaded() {
	controller, err := framework.New(framework.Config{})
	exitOn(err)
	defer func() { exitOn(controller.Close()) }()
	service, ctx := controller.Service(), context.Background()

	file := framework.File{Content: []byte("print(1)\n")}.Hashed()
	missing, err := service.MissingFiles(ctx, []string{file.SHA256})
	exitOn(err)
	for _, sum := range missing {
		exitOn(service.PutFile(ctx, sum, bytes.NewReader(file.Content)))
	}

	f := workers("report", 1)
	f.Spec.TaskRoles[0].Task.Files = []framework.File{{Path: "report.py", SHA256: file.SHA256}}
	stored, err := controller.Submit(ctx, f)
	exitOn(err)
	fmt.Println(stored.Spec.TaskRoles[0].Task.Files[0].Size, "bytes")
	// Output: 9 bytes
}
