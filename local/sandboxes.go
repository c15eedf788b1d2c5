package local

import "github.com/substorm-dev/substorm/local/internal/executor/checkpoint"

// EndedTaskDirs returns the directories, each with its sandbox, of the tasks that have ended in a Config.WorkDir or
// have died with their scheduler. Each is named by its task's id, and may be removed while schedulers use the WorkDir.
// Given to framework.GCOptions, they are removed once their runs have been.
func EndedTaskDirs(workDir string) (dirs []string) {
	for _, id := range checkpoint.IDs(workDir) {
		if dir, err := checkpoint.For(workDir, id); err == nil && !dir.InUse() {
			dirs = append(dirs, string(dir))
		}
	}
	return dirs
}
