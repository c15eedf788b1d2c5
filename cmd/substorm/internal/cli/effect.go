package cli

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/manifest"
)

// This file refuses the flags that would have no effect. Their variables are not refused,
// since those are set once for many commands, and apply wherever they can.

// idleFlags has, for each shared flag that some commands cannot honour, those commands and the reason.
// The flags that say how to reach a cluster or the state are harmless where there is no need to.
var idleFlags = []struct {
	flags    []string
	commands []string
	reason   string
}{
	{[]string{"container-runtime", "runtime-env"}, launchNothing, "which launches no task"},
	{[]string{"container-runtime", "runtime-env", "advertise", "scheduler-retention"}, []string{"local"}, "which drives no work; give it to run or serve"},
	{[]string{"runtime-env", "advertise", "scheduler-retention"}, []string{"submit", "plan"}, "since it is a setting of the controller; give it to serve"},
	{[]string{"container-runtime", "runtime-env", "advertise", "scheduler-retention"}, []string{"aurora"}, "which drives no Framework"},
	{[]string{"runtime-env"}, []string{"render"}, "since it is a setting of the controller; give it to run or serve"},
	{[]string{"namespace"}, []string{"serve", "local", "queues", "doctor", "backup", "copy-state", "token"}, "which is not limited to a namespace"},
	{[]string{"cluster"}, []string{"gc", "backup", "copy-state", "runs", "token"}, "which is not limited to a cluster"},
	{[]string{"server", "server-ca", "server-cleartext"}, neverThroughServer, "which never goes through a server"},
	{slices.Concat(clusterFlags, controllerFlags, []string{"namespace", "container-runtime"}), []string{"login", "logout"}, "which only keeps how to reach a server; see --server-ca"},
	{[]string{"cluster"}, []string{"local"}, "which is a cluster itself; --listen sets its address"},
	{append([]string{"observer-port", "proxy"}, tlsFlags...), []string{"local"}, "which serves everything over plain HTTP at --listen"},
}

var (
	launchNothing = []string{"list", "status", "wait", "logs", "fetch", "report", "queues", "stop", "suspend", "resume", "scale", "restart", "rollback", "trigger", "delete", "runs", "gc", "backup", "copy-state", "token"}
	tlsFlags      = []string{"tls-ca", "tls-cert", "tls-key", "tls-insecure"}
	// accessFlags say how to reach a cluster, and clusterFlags also which.
	accessFlags        = append([]string{"username", "password-file", "kerberos-keytab", "kerberos-principal", "observer-port", "proxy"}, tlsFlags...)
	clusterFlags       = append([]string{"cluster"}, accessFlags...)
	controllerFlags    = []string{"state-dir", "store", "poll-interval", "scheduler-retention", "advertise", "runtime-env"}
	neverThroughServer = []string{"aurora", "doctor", "token", "backup", "copy-state", "serve", "local"}
)

// firstTyped returns the first of some flags that is on the command line, or "".
func firstTyped(cmd *cobra.Command, names ...string) string {
	if i := slices.IndexFunc(names, cmd.Flags().Changed); i >= 0 {
		return names[i]
	}
	return ""
}

// isGiven reports whether a flag is on the command line, or its variable is set.
func isGiven(cmd *cobra.Command, name string) bool {
	f := cmd.Flags().Lookup(name)
	return f.Changed || os.Getenv(f.Annotations[variableAnnotation][0]) != ""
}

// topCommand returns the command that the first argument names.
func topCommand(cmd *cobra.Command) *cobra.Command {
	for cmd.HasParent() && cmd.Parent().HasParent() {
		cmd = cmd.Parent()
	}
	return cmd
}

func refuseIdleFlags(cmd *cobra.Command) error {
	top := topCommand(cmd)
	for _, idle := range idleFlags {
		if name := firstTyped(cmd, idle.flags...); name != "" && slices.Contains(idle.commands, top.Name()) {
			return fmt.Errorf("--%s has no effect on %s, %s", name, top.Name(), idle.reason)
		}
	}
	return nil
}

// refuseThroughServer refuses the flags that only a holder of the state could honour.
func refuseThroughServer(cmd *cobra.Command) error {
	idle := firstTyped(cmd, slices.Concat(clusterFlags, controllerFlags, []string{"unknown"})...)
	if cmd.Name() == "run" || cmd.Name() == "retry" { // The others check a spec against the sizes.
		idle = cmp.Or(idle, sizeFlagGiven(cmd))
	}
	switch idle {
	case "":
		return nil
	case "tls-ca", "tls-insecure":
		return fmt.Errorf("--%s has no effect through a server, since it is for a cluster; --server-ca says whom to trust", idle)
	}
	return fmt.Errorf("--%s has no effect through a server, which has its own cluster, state and controller; leave it out, or give --server %s", idle, noServer)
}

// refuseServerFlags is for a command that has no server.
func refuseServerFlags(cmd *cobra.Command) error {
	if name := firstTyped(cmd, "server-ca", "server-cleartext"); name != "" {
		return fmt.Errorf("--%s has no effect without a server; give --server", name)
	}
	return nil
}

// checkAccessFlags refuses credentials and certificates that the cluster on which work is about to run would never see.
func checkAccessFlags(cmd *cobra.Command, c cluster) error {
	secure := firstTyped(cmd, tlsFlags...)
	if secure != "" && strings.HasPrefix(c.name, "http://") {
		return usagef("--%s has no effect on %s, which is plain HTTP; write the address with https://", secure, c.name)
	}
	name := firstTyped(cmd, accessFlags...)
	if name != "" && !c.isRemote() {
		return usagef("--%s is for reaching a cluster, but the work would run on this machine; give --cluster, or leave the flag out", name)
	}
	return nil
}

// refuseOverruled refuses a default on the command line where every spec says otherwise.
func refuseOverruled(cmd *cobra.Command, documents []manifest.Document, options manifest.Options) error {
	var all []*framework.Framework
	for _, d := range documents {
		all = append(all, frameworksOf(d)...)
	}
	for _, setting := range []struct {
		flag, field, value string
		of                 func(*framework.Framework) string
	}{
		{"namespace", "metadata.namespace", options.Namespace, func(f *framework.Framework) string { return f.Metadata.Namespace }},
		{"queue", "spec.queue", options.Queue, func(f *framework.Framework) string { return f.Spec.Queue }},
		{"role", "spec.aurora.role", options.Aurora.Role, func(f *framework.Framework) string { return f.Spec.Aurora.Role }},
		{"environment", "spec.aurora.environment", options.Aurora.Environment, func(f *framework.Framework) string { return f.Spec.Aurora.Environment }},
		{"tier", "spec.aurora.tier", options.Aurora.Tier, func(f *framework.Framework) string { return f.Spec.Aurora.Tier }},
		{"container-runtime", "spec.aurora.containerRuntime", string(options.Aurora.ContainerRuntime),
			func(f *framework.Framework) string { return string(f.Spec.Aurora.ContainerRuntime) }},
	} {
		applies := func(f *framework.Framework) bool { return setting.of(f) == setting.value }
		if cmd.Flags().Changed(setting.flag) && setting.value != "" && !slices.ContainsFunc(all, applies) {
			return usageError{documents[0].Locate(&framework.FieldError{Field: setting.field, Message: fmt.Sprintf(
				"is %q, so --%s %s would have no effect; change the file, or leave the flag out", setting.of(all[0]), setting.flag, setting.value)})}
		}
	}
	if err := refuseUnusedVolumes(cmd, all, options.Volumes); err != nil {
		return err
	}
	if !cmd.Flags().Changed("file") {
		return nil
	}
	return refuseOverruledFiles(all, options.Files)
}

// refuseUnusedVolumes refuses a --volume that nothing mounts, since its name may be misspelt.
func refuseUnusedVolumes(cmd *cobra.Command, all []*framework.Framework, given map[string]string) error {
	unused := map[string]string{}
	for _, setting := range cmd.Flags().Lookup("volume").Value.(pflag.SliceValue).GetSlice() { // A server may have given others.
		name, _, _ := strings.Cut(setting, "=")
		unused[name] = given[name]
	}
	for setting := range strings.Lines(os.Getenv("SUBSTORM_VOLUME")) {
		name, _, _ := strings.Cut(setting, "=")
		delete(unused, name)
	}
	for _, f := range all {
		for _, role := range f.Spec.TaskRoles {
			for _, p := range role.Task.Processes {
				for _, v := range p.Volumes {
					maps.DeleteFunc(unused, func(_, dir string) bool { return strings.HasPrefix(path.Clean(v.HostPath), path.Clean(dir)) })
				}
			}
		}
	}
	if len(unused) == 0 {
		return nil
	}
	name := slices.Min(slices.Collect(maps.Keys(unused)))
	return usagef("--volume %s=%s would have no effect, since no pod mounts a claim or an NFS export of that name", name, unused[name])
}

func refuseOverruledFiles(all []*framework.Framework, given []framework.File) error {
	type content struct{ path, sha256 string }
	placed := map[content]bool{}
	for _, f := range all {
		for _, role := range f.Spec.TaskRoles {
			for _, file := range role.Task.Files {
				placed[content{file.Path, file.SHA256}] = true
			}
		}
	}
	for _, file := range given {
		if !placed[content{file.Path, file.SHA256}] {
			return usagef("--file would have no effect on %s, since the spec gives every task another file of that name", file.Path)
		}
	}
	return nil
}
