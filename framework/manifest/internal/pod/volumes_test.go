package pod

import (
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework/spec"
)

var stocked = Options{Storage: Storage{
	Namespace: "ns", VolumeRoot: "/vols", SecretRoot: "/keys",
	Volumes: map[string]string{"mapped": "/a", "ns/own": "/b", "own": "/not", "filer:/export": "/c"},
	ConfigMaps: map[string]spec.ConfigMap{
		"conf": {Data: map[string]string{"A": "$(B) {{FC_POD_NAME}}", "B": "b", "1st": ""}, BinaryData: map[string]string{"bin": "AP8="}},
		"more": {Data: map[string]string{"B": "more"}},
	},
}}

// mounting returns the fields of a pod whose container has an image, and a volume at /m.
func mounting(source, mount string) string {
	return "volumes: [{name: v, " + source + "}], " + one("image: i, volumeMounts: [{name: v, mountPath: /m/, "+mount+"}]")
}

func TestVolumesAreMounted(t *testing.T) {
	const both = "projected: {sources: [{configMap: {name: more}}, {secret: {name: s, optional: true, items: [{key: k, path: d/k}]}}]}"
	for _, c := range []struct {
		source, mount string
		want          []spec.Volume
	}{
		{"emptyDir: {}", "subPath: ./a/", []spec.Volume{{SandboxPath: "volumes/v", SubPath: "a"}}},
		{"emptyDir: {medium: Memory}", "", []spec.Volume{{Memory: "v"}}},
		{"hostPath: {path: /data/}", "readOnly: true", []spec.Volume{{HostPath: "/data", ReadOnly: true}}},
		{"hostPath: {path: /data, type: DirectoryOrCreate}", "subPathExpr: $$$(FC_POD_NAME)", []spec.Volume{{HostPath: "/data", Create: true, SubPath: "$$$(FC_POD_NAME)"}}},
		{"persistentVolumeClaim: {claimName: 'c-{{FC_TASK_INDEX}}', readOnly: true}", "", []spec.Volume{{HostPath: "/vols/ns/c-{{FC_TASK_INDEX}}", ReadOnly: true}}},
		{"persistentVolumeClaim: {claimName: mapped}", "", []spec.Volume{{HostPath: "/a"}}},
		{"persistentVolumeClaim: {claimName: own}", "", []spec.Volume{{HostPath: "/b"}}},
		{"nfs: {server: filer, path: /export}", "", []spec.Volume{{HostPath: "/c"}}},
		{"nfs: {server: filer, path: /../other, readOnly: true}", "", []spec.Volume{{HostPath: "/vols/ns/v", ReadOnly: true}}},
		{"configMap: {name: conf}", "", []spec.Volume{{SandboxPath: "volumes/v", ReadOnly: true}}},
		{"configMap: {name: conf}", "subPath: B", []spec.Volume{{SandboxPath: "volumes/v", SubPath: "B", ReadOnly: true}}},
		{"configMap: {name: elsewhere}", "", []spec.Volume{{HostPath: "/keys/ns/elsewhere", ReadOnly: true}}},
		{"secret: {secretName: conf, optional: true, defaultMode: 420}", "", []spec.Volume{{HostPath: "/keys/ns/conf", ReadOnly: true, Optional: true}}},
		{"secret: {secretName: s}", "subPath: k", []spec.Volume{{HostPath: "/keys/ns/s/k", ReadOnly: true}}},
		{"secret: {secretName: s, items: [{key: k, path: p}, {key: l, path: pq}]}", "subPath: p", []spec.Volume{{HostPath: "/keys/ns/s/k", ReadOnly: true}}},
		{both, "", []spec.Volume{
			{SandboxPath: "volumes/v/B", MountPath: "/B", ReadOnly: true}, {HostPath: "/keys/ns/s/k", MountPath: "/d/k", ReadOnly: true, Optional: true},
		}},
		{both, "subPath: d", []spec.Volume{{HostPath: "/keys/ns/s/k", MountPath: "/k", ReadOnly: true, Optional: true}}},
	} {
		for i := range c.want {
			c.want[i].MountPath = "/m" + c.want[i].MountPath
		}
		same(t, c.want, convertWith(t, stocked, mounting(c.source, c.mount)).Processes[0].Volumes)
	}
}

func TestAConfigMapBecomesFiles(t *testing.T) {
	same(t, []spec.File{
		{Path: "volumes/v/1st", Content: []byte{}},
		{Path: "volumes/v/A", Content: []byte("$(B) {{FC_POD_NAME}}")},
		{Path: "volumes/v/B", Content: []byte("b")},
		{Path: "volumes/v/bin", Content: []byte{0, 0xff}},
	}, convertWith(t, stocked, mounting("configMap: {name: conf}", "")).Files)

	const items = "items: [{key: B, path: d/run}, {key: B, path: data, mode: 420}, {key: none, path: none}]"
	same(t, []spec.File{{Path: "volumes/v/d/run", Content: []byte("b"), Executable: true}, {Path: "volumes/v/data", Content: []byte("b")}},
		convertWith(t, stocked, mounting("configMap: {name: conf, optional: true, defaultMode: 0755, "+items+"}", "")).Files)

	convertWith(t, stocked, mounting("configMap: {name: conf, defaultMode: 0400}", "subPath: none"), "volumes[0].configMap.defaultMode", "containers[0].volumeMounts[0].subPath")
	convertWith(t, stocked, mounting("secret: {secretName: s, defaultMode: 0400}", ""), "volumes[0].secret.defaultMode")
	absent := convert(t, mounting("configMap: {name: conf, optional: true}", ""), "volumes[0].configMap.name")
	same(t, []spec.Volume{{SandboxPath: "volumes/v", MountPath: "/m", ReadOnly: true}}, absent.Processes[0].Volumes)
}

func TestAMountWithinAConfigMapGetsItsDirectory(t *testing.T) {
	task := convertWith(t, stocked, "volumes: [{name: v, configMap: {name: conf}}, {name: s, secret: {secretName: s}}, {name: e, emptyDir: {}}], "+
		one(`image: i, volumeMounts: [{name: s, mountPath: /m/e/s}, {name: e, mountPath: /m/e}, {name: s, mountPath: /m/a/s},
  {name: s, mountPath: /m/B, subPath: k}, {name: s, mountPath: /more}, {name: v, mountPath: /m}]`))
	inSandbox := func(dir text) string { return (reference("SUBSTORM_SANDBOX") + dir).shellWord() }
	same(t, spec.Shell("mkdir -p "+inSandbox("/volumes/v/a/s")+" "+inSandbox("/volumes/v/e")), task.Processes[0].Command)
}

func TestSharedMemoryNeedsNoMount(t *testing.T) {
	for _, image := range []string{"", "image: 'i:1', "} {
		for _, source := range []string{"emptyDir: {medium: Memory, sizeLimit: 1Gi}", "hostPath: {path: /dev/shm, type: Directory}"} {
			task := convert(t, "volumes: [{name: v, "+source+"}], "+one(image+"volumeMounts: [{name: v, mountPath: /dev/shm}]"))
			same(t, []spec.Process{{Name: "c", Command: spec.Exec("x"), InImageDir: image != ""}}, task.Processes)
		}
	}
}

func TestAnEmptyDirIsSharedWithAContainerThatHasNoImage(t *testing.T) {
	const mounts = "command: [ls, /m], volumeMounts: [{name: v, mountPath: /m}]"
	task := convert(t, "volumes: [{name: v, emptyDir: {medium: Memory}}], containers: [{name: a, image: 'i:1', "+mounts+"}, {name: b, "+mounts+"}]",
		"volumes[0].emptyDir.medium", "containers[1].volumeMounts[0]")
	same(t, []spec.Process{
		{Name: "a", Image: "i:1", InImageDir: true, Command: spec.Exec("ls", "/m"), Volumes: []spec.Volume{{SandboxPath: "volumes/v", MountPath: "/m"}}},
		{Name: "b", Command: spec.Exec("ls", "$(SUBSTORM_SANDBOX)/volumes/v"), ExpandVariables: true},
	}, task.Processes[1:])

	for _, opts := range []Options{{IgnoreImages: true}, {Runtime: spec.RuntimeMesos}} {
		task = convertWith(t, opts, "volumes: [{name: v, emptyDir: {}}], containers: [{name: a, image: i, "+mounts+"}]", "containers[0].volumeMounts[0]")
		same(t, spec.Process{Name: "a", Command: spec.Exec("ls", "$(SUBSTORM_SANDBOX)/volumes/v"), ExpandVariables: true}, task.Processes[1])
	}
}

func TestVariablesComeFromConfigMapsAndSecrets(t *testing.T) {
	p := convertWith(t, stocked, one(`args: [$(A), $(B), $(T), $(S_X), $(OTHER)],
  envFrom: [{secretRef: {name: s}, prefix: S_}, {configMapRef: {name: conf}}, {configMapRef: {name: more}}, {configMapRef: {name: more}, prefix: P_}],
  env: [{name: P_B, value: $(P_B)!}, {name: K, valueFrom: {configMapKeyRef: {name: conf, key: B}}}, {name: N, valueFrom: {configMapKeyRef: {name: conf, key: none, optional: true}}},
    {name: T, value: earlier}, {name: T, valueFrom: {secretKeyRef: {name: s, key: .token}}}]`), "containers[0].envFrom[1]").Processes[0]
	const a = "$$(B) {{!FC_POD_NAME}}"
	same(t, spec.Process{
		Name: "c", ExpandVariables: true, Command: spec.Exec("x", a, "more", "$(T)", "$(S_X)", "$$(OTHER)"),
		Env:     map[string]string{"A": a, "B": "more", "P_B": "more!", "K": "b"},
		EnvFrom: []spec.EnvSource{{Path: "/keys/ns/s", Prefix: "S_"}, {Name: "T", Path: "/keys/ns/s/.token"}},
	}, p)
}

func TestVolumeRefusals(t *testing.T) {
	from := func(source string) string { return one("env: [{name: A, valueFrom: {" + source + "}}]") }
	for fields, want := range map[string]string{
		mounting("persistentVolumeClaim: {claimName: ../other}", ""):                                 "claimName: \"../other\" must be",
		mounting("persistentVolumeClaim: {claimName: ..}", ""):                                       "claimName: \"..\" must be",
		mounting("persistentVolumeClaim: {}", ""):                                                    "claimName: is missing",
		mounting("secret: {secretName: a/../../b}", ""):                                              "secretName: \"a/../../b\" must be",
		mounting("secret: {secretName: s}", "subPath: a/../../t"):                                    "stays within the volume",
		mounting("secret: {secretName: s}", "subPathExpr: $(FC_POD_NAME)"):                           "cannot choose by a variable",
		mounting("secret: {secretName: s, items: [{key: ../t/k, path: k}]}", ""):                     "items[0].key: \"../t/k\" must be",
		mounting("configMap: {name: conf, items: [{key: B, path: ../k}]}", ""):                       "items[0].path: must be a relative path",
		mounting("configMap: {name: conf, items: [{key: none, path: k}]}", ""):                       "the ConfigMap conf has no key \"none\"",
		mounting("configMap: {name: conf, defaultMode: 755}", ""):                                    "defaultMode: must be from 0 to 0777",
		mounting("projected: {sources: [{configMap: {name: conf}}, {secret: {name: s}}]}", ""):       "secret.items: is needed",
		mounting("projected: {sources: [{configMap: {name: conf}}, {configMap: {name: more}}]}", ""): "duplicate path \"B\"",
		mounting("projected: {sources: [{serviceAccountToken: {path: t}}]}", ""):                     "other sources are not supported",
		mounting("hostPath: {path: data}", ""):                                                       "path: must be an absolute path",
		mounting("hostPath: {path: /d, type: directory}", ""):                                        "type: must be DirectoryOrCreate",
		mounting("hostPath: {path: /d}, emptyDir: {}", ""):                                           "cannot be combined with hostPath",

		from("secretKeyRef: {name: s, key: ..}"):                                                                "key: \"..\" must be",
		from("secretKeyRef: {name: ../s, key: k}"):                                                              "name: \"../s\" must be",
		from("configMapKeyRef: {name: conf, key: bin}"):                                                         "the data of the ConfigMap conf has no key \"bin\"",
		from("secretKeyRef: {name: s, key: k}, fieldRef: {fieldPath: x}"):                                       "more than one source",
		one("envFrom: [" + strings.Repeat("{secretRef: {name: s}}, ", 101) + "]"):                               "has 101 sources",
		one("env: [" + strings.Repeat("{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}, ", 1001) + "]"): "env[1000].valueFrom.secretKeyRef: brings the container past",
		one("envFrom: [{prefix: P}]"):                                                                           "needs either configMapRef or secretRef",
	} {
		wantRefusal(t, stocked, fields, want)
	}
	bare := Options{Storage: Storage{Namespace: "ns"}}
	wantRefusal(t, bare, mounting("persistentVolumeClaim: {claimName: c}", ""), "the claim c: give Options.Volumes c=PATH, or Options.VolumeRoot DIR for DIR/ns/c")
	wantRefusal(t, bare, mounting("nfs: {server: s, path: /e}", ""), "the export s:/e: give Options.Volumes v=PATH")
	wantRefusal(t, bare, mounting("secret: {secretName: s}", ""), "give Options.SecretRoot DIR, and put its keys in DIR/ns/s/")
	wantRefusal(t, Options{IgnoreImages: true}, mounting("hostPath: {path: /m}", ""), "volumeMounts[0]: needs a container, and with Options.IgnoreImages there is none")
}
