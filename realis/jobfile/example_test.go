package jobfile_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/substorm-dev/substorm/realis/jobfile"
)

func ExampleRead() {
	const text = `role: www-data
environment: devel
name: hello
instances: 2
cpu: 0.1
ram: 64
disk: 64
thermos:
  - {name: main, cmd: echo hello}
`
	file, err := jobfile.Read(strings.NewReader(text), "hello.yaml")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(file.Job.Key, file.Job.Instances)

	_, err = jobfile.Read(strings.NewReader(text+"servce: true"), "hello.yaml")
	fmt.Println(err)
	// Output:
	// www-data/devel/hello 2
	// hello.yaml:10: servce: unknown field; did you mean "service"?
}
