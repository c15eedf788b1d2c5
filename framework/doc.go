// Package framework runs multi-role jobs on Apache Aurora.
//
// A [Framework] is a set of TaskRoles with retry and completion policies. A
// [Controller] turns it into Aurora jobs, polls their tasks and enforces the
// policies. [Controller.Run] is the short path:
//
//	client, err := realis.New(realis.Config{Cluster: "http://aurora.example.com"})
//	controller, err := framework.New(framework.Config{Client: client})
//	final, err := controller.Run(ctx, f)
//
// A service calls [Controller.Serve] once and [Controller.Submit] for each
// Framework. With a store from package sqlstore, the process can die at any moment
// and the next one carries on, and other processes can submit, read and stop
// Frameworks through the same store.
//
// # Names
//
// Methods name a Framework as "name" in the default namespace, or as
// "namespace/name". A name can be used again once its Framework is complete. "name#2"
// means its second run, and [Ref] gives a name that keeps meaning the same Framework.
//
// # Aliases
//
// Most types here are aliases, so that one import is enough. For each field and method,
// ask go doc about the type that the alias names:
//
//	go doc github.com/substorm-dev/substorm/framework/spec Task
//	go doc github.com/substorm-dev/substorm/framework/internal/service LogQuery
//
// # Contexts
//
// Cancelling a context never kills a task, except that of [Controller.Run].
package framework
