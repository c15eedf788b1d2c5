//go:build linux

package containers_test

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
)

func (w *world) wantHostFile(path, want string) {
	w.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		w.Errorf("%s has %q, want %q: %v", path, got, want, err)
	}
}

var volumeCases = cases{
	"HostVolumes": func(w *world) {
		dir := w.TempDir()
		w.hostFile(dir, "data/part/file", "data\n")
		task := w.script(`cat /data/part/file /part/file /etc/one.conf
			(echo no >/data/new) 2>/dev/null || echo read-only
			echo written >/part/out; echo made >/data/part/made/out; echo sub >/sub/out; ls -d /optional 2>/dev/null || echo left out`)
		w.hostFile(dir, "data/part/made/hidden", "")
		task.Volumes = []framework.Volume{
			{HostPath: dir + "/new/dir", MountPath: "/data/part/made", Create: true}, // within one that is listed later
			{HostPath: dir + "/data", MountPath: "/data", ReadOnly: true},
			{HostPath: dir + "/data", SubPath: "part", MountPath: "/part"},
			{HostPath: dir + "/data", SubPath: "new/sub", MountPath: "/sub"},
			{HostPath: w.hostFile(dir, "one", "one file\n"), MountPath: "/etc/one.conf"},
			{HostPath: dir + "/absent", MountPath: "/optional", Optional: true},
		}
		w.run(task)
		w.wantOutput("main", "data", "data", "one file", "read-only", "left out")
		w.wantHostFile(dir+"/data/part/out", "written\n")
		w.wantHostFile(dir+"/new/dir/out", "made\n")
		w.wantHostFile(dir+"/data/new/sub/out", "sub\n")
	},
	"AContainerSeesNoOtherPathOfTheAgent": func(w *world) {
		w.run(framework.Task{Image: w.busybox, Command: framework.Exec("sh", "-c", `ls -d "$@" 2>/dev/null; true`, "sh",
			w.hostFile(w.TempDir(), "private", ""), w.runtime.Env["HOME"])})
		w.wantOutput("main")
	},
	"ProcessesShareSandboxAndMemoryVolumes": func(w *world) {
		w.run(framework.Task{
			Image:   w.busybox,
			Volumes: []framework.Volume{{SandboxPath: "scratch/dir", MountPath: "/scratch"}, {Memory: "fast", MountPath: "/fast"}},
			Processes: []framework.Process{
				{Name: "write", Command: framework.Shell(`echo disk >/scratch/a; echo "$FC_POD_UID" >/fast/b; stat -f -c %T /fast`)},
				{Name: "read", Image: w.bash, Command: framework.Shell(`cat /scratch/a /fast/b`)},
				{
					Name: "replace", Command: framework.Shell(`ls /scratch`),
					Volumes: []framework.Volume{{Memory: "fast", MountPath: "/scratch", ReadOnly: true}},
				},
				{Name: "agent", OnAgent: true, Command: framework.Shell(`cat scratch/dir/a; [ ! -e /fast/b ]`)},
			},
		})
		id := w.tasks()[0].AttemptStatus.AuroraTaskID
		w.wantOutput("write", "tmpfs")
		w.wantOutput("read", "disk", id)
		w.wantOutput("replace", "b")
		w.wantOutput("agent", "disk")
		w.must(filepath.WalkDir("/dev/shm", func(path string, entry os.DirEntry, err error) error {
			if err == nil && entry.Name() == "b" {
				if content, _ := os.ReadFile(path); strings.TrimSpace(string(content)) == id {
					w.Errorf("%s outlived its task", path)
				}
			}
			return nil
		}))
	},
	"AMemoryVolumeAtDevShm": func(w *world) {
		task := w.script(`ls /dev/shm; echo ok >/dev/shm/file; cat /dev/shm/file`)
		task.Volumes = []framework.Volume{{Memory: "shm", MountPath: "/dev/shm"}}
		w.run(task)
		w.wantOutput("main", "ok")
	},
	"AwkwardPathsStayPaths": func(w *world) {
		awkward, shared := awkward, `a b,c:d "e" $f`
		if w.runtime.Name == "docker" { // Podman's service misreads these in a mount that Docker's client has passed on whole
			plain := strings.NewReplacer(`"`, "", ",", "")
			awkward, shared = plain.Replace(awkward), plain.Replace(shared)
		}
		dir := filepath.Join(w.TempDir(), awkward)
		w.hostFile(dir, "file", "found\n")
		w.shared = filepath.Join(w.shared, shared)
		w.run(framework.Task{
			Image: w.busybox, Command: framework.Exec("sh", "-c", `cat "$0/file" >"$SUBSTORM_SHARED_DIR/copy"`, "/mnt/"+awkward),
			Volumes: []framework.Volume{{HostPath: dir, MountPath: "/mnt/" + awkward}},
		})
		w.wantHostFile(filepath.Join(w.shared, "copy"), "found\n")
	},
	"AMissingPathFailsWithItsName": func(w *world) {
		task, missing := w.script("true"), filepath.Join(w.TempDir(), "no such dir")
		task.Volumes = []framework.Volume{{HostPath: missing, MountPath: "/data"}}
		w.fails(task, spec.CodeVolumeMissing, missing)
		if exists(missing) {
			w.Error("the path was made")
		}
	},
}
