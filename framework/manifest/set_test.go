package manifest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
)

func TestSettingsChangeAndAddFields(t *testing.T) {
	d := readOne(t, sharedTask(2, "command: [echo, a], resources: {cpu: 2}", "priority: 4"), Options{Name: "other", Set: []string{
		"spec.taskRoles[0].taskNumber=2", "spec.taskRoles[0].taskNumber=3", "spec.priority=null",
		taskPath + ".env.LR=0.10", taskPath + ".env.TEXT=a: b=c # d", taskPath + ".env.EMPTY=", taskPath + ".env.WORD=null",
		taskPath + `.env.JSON='{"a": 1}'`, taskPath + ".resources={memory: 2Gi}", taskPath + ".command[2]=b",
		"metadata.labels.example.com/team=vision", `metadata.labels["a.b"]=1`, `metadata.annotations.c\.d=true`, "metadata.name=overruled",
	}})
	f := d.Framework
	same(t, "default/other", d.Key())
	same(t, map[string]string{"example.com/team": "vision", "a.b": "1"}, f.Metadata.Labels)
	same(t, map[string]string{"c.d": "true"}, f.Metadata.Annotations)
	same(t, []int{3, 0}, []int{f.Spec.TaskRoles[0].Tasks(), int(f.Spec.Priority)})
	same(t, map[string]string{"LR": "0.10", "TEXT": "a: b=c # d", "EMPTY": "", "WORD": "null", "JSON": `{"a": 1}`}, firstTask(d).Env)
	same(t, spec.Resources{CPU: 1, Memory: 2 * spec.GiB, Disk: spec.GiB}, firstTask(d).Resources)
	same(t, spec.Exec("echo", "a", "b"), firstTask(d).Command)
	same(t, spec.Exec("echo", "a"), f.Spec.TaskRoles[1].Task.Command)
}

func TestABadSettingIsNamedWithItsCause(t *testing.T) {
	for setting, cause := range map[string]string{
		"spec.priority":                      "must be PATH=VALUE",
		"=1":                                 "the path cannot be read",
		"spec..priority=1":                   "the path cannot be read",
		"spec.priority =1":                   "the path cannot be read",
		"spec.taskRoles[-1].name=b":          `cannot be read at "[-1].name"`,
		"priority=1":                         "must start with spec",
		"spec.priority=high":                 `must be a whole number, not "high"`,
		"spec.runPolcy.suspend=true":         `did you mean "runPolicy"`,
		"spec.taskRoles[0].taskNumber=-1":    "taskNumber",
		"spec.taskRoles[2].name=b":           "has no item [2]; the next that can be added is [1]",
		"spec.taskRoles.name=b":              "is a list",
		"spec[0]=b":                          "is a map",
		"metadata.name.first=b":              `is the single value "job"`,
		"metadata.generateName=a_":           "characters that are added",
		taskPath + ".command=[ -f a ] && ls": "put such text in quotes",
	} {
		_, err := Read(strings.NewReader(withTask("command: x")), "f.yaml", Options{Set: []string{"spec.queue=q", setting}})
		wantError(t, err, "", cause)
		wantError(t, err, "", "(in the setting '"+setting+"')")
	}
	for _, text := range []string{withTask("comand: x"), strings.Replace(withTask("command: x"), "{name: job}", "", 1)} {
		_, err := Read(strings.NewReader(text), "f.yaml", Options{Set: []string{taskPath + ".env.A=1", "metadata.labels.a=b"}})
		if err == nil || strings.Contains(err.Error(), "setting") {
			t.Errorf("the file's own fault gives %v", err)
		}
	}
}

func TestSettingsReachEveryDocumentThatIsRun(t *testing.T) {
	configMap := "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\n---\n"
	text := configMap + withTask("command: x") + "---\n" + withTask("command: y")
	documents, err := Read(strings.NewReader(text), "f.yaml", Options{Set: []string{"metadata.generateName=try-", "spec.priority=7"}})
	if err != nil || len(documents) != 2 {
		t.Fatal(documents, err)
	}
	for _, d := range documents {
		same(t, spec.Metadata{GenerateName: "try-", Namespace: "default"}, d.Framework.Metadata)
		same(t, 7, d.Framework.Spec.Priority)
	}
	_, err = Read(strings.NewReader(text), "f.yaml", Options{Name: "one"})
	wantError(t, err, "f.yaml:14:", "only one document")
	readOne(t, configMap+withTask("command: x"), Options{Name: "one"})
}

func TestEveryKindTakesAGeneratedOrAGivenName(t *testing.T) {
	const pod = "template: {spec: {restartPolicy: Never, containers: [{name: %s, command: [echo, a-worker-0]}]}}"
	replicas := func(kind, field, container string, roles ...string) string {
		each := ": {" + strings.Replace(pod, "%s", container, 1) + "},"
		return "apiVersion: kubeflow.org/v1\nkind: " + kind + "\nmetadata: {name: job}\nspec: {" + field + ": {" + strings.Join(roles, each) + each + "}}"
	}
	for _, text := range []string{
		withTask("command: x"),
		strings.Replace(withTask("command: x"), spec.APIVersion, frameworkControllerVersion, 1),
		"apiVersion: batch/v1\nkind: Job\nmetadata: {name: job}\nspec: {" + strings.Replace(pod, "%s", "main", 1) + "}",
		replicas("TFJob", "tfReplicaSpecs", "tensorflow", "Worker"),
		replicas("PyTorchJob", "pytorchReplicaSpecs", "pytorch", "Master", "Worker"),
		replicas("XGBoostJob", "xgbReplicaSpecs", "xgboost", "Master", "Worker"),
		replicas("MXJob", "mxReplicaSpecs", "mxnet", "Scheduler", "Server", "Worker"),
		replicas("MPIJob", "mpiReplicaSpecs", "mpi", "Launcher", "Worker"),
		overValues("job", "x", "command: '${trialParameters.a}'"),
	} {
		generated := strings.Replace(text, "{name: job}", "{generateName: job-}", 1)
		d, named := readOne(t, generated, Options{}), readOne(t, text, Options{})
		same(t, spec.Metadata{GenerateName: "job-", Namespace: "default"}, *d.Object().Meta())
		same(t, len(named.Warnings), len(d.Warnings))
		for _, f := range append(d.Samples, d.Framework) {
			if f != nil && framework.Validate(f) != nil {
				t.Errorf("%v in:\n%s", framework.Validate(f), text)
			}
		}
		d = readOne(t, generated, Options{Name: "given", Set: []string{"metadata.labels.a=b"}})
		same(t, "default/given b", d.Key()+" "+d.Object().Meta().Labels["a"])

		// What Kubernetes or a controller has printed is the spec of that name, with nothing that could conflict.
		d = readOne(t, strings.Replace(text, "{name: job}", "{name: job-abcde, generateName: job-, uid: u, generation: 4}", 1), Options{})
		same(t, spec.Metadata{Name: "job-abcde", GenerateName: "job-", Namespace: "default"}, *d.Object().Meta())
	}
	long := strings.Replace(overValues("job", "x", "command: '${trialParameters.a}'"), "name: job", "generateName: "+strings.Repeat("a", 36), 1)
	_, err := Read(strings.NewReader(long), "f.yaml", Options{})
	wantError(t, err, "f.yaml:3: metadata.generateName:", "at most 40")
}

func TestACacheHasAFileReadOnce(t *testing.T) {
	options := Options{Dir: t.TempDir(), FileCache: &FileCache{}}
	path := filepath.Join(options.Dir, "data")
	if err := os.WriteFile(path, []byte("first"), 0o600); err != nil {
		t.Fatal(err)
	}
	first := firstTask(readOne(t, withTask("command: x", "files: [data]"), options)).Files[0]
	// A change on the disk shows whether it is read again.
	if err := os.WriteFile(path, []byte("later"), 0o600); err != nil {
		t.Fatal(err)
	}
	second := firstTask(readOne(t, withTask("command: y", "files: [./data]"), options)).Files[0]
	same(t, first, second)
	trial := readOne(t, overValues("e", "x", "files: [data], command: '${trialParameters.a}'"), options).Samples[0]
	same(t, first, trial.Spec.TaskRoles[0].Task.Files[0])

	second.Content = []byte("other")
	if second.Hashed().SHA256 == first.SHA256 {
		t.Error("content that was replaced keeps the old hash")
	}
}
