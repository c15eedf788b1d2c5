package translate

import (
	"path"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// This file holds what a job leaves to Mesos: the image under the runtime mesos, and some downloads.

// mesosImage returns the image in which Mesos runs the whole task, wrapper and all, or "".
func (t *translation) mesosImage() string {
	for i := 0; t.runtime == spec.RuntimeMesos && i < len(t.processes); i++ {
		if image := t.task.ImageOf(t.processes[i].Process); image != "" {
			return image
		}
	}
	return ""
}

const otherRuntime = "; use a container runtime other than mesos"

func (t *translation) mesosContainer() (container realis.Container, err error) {
	image := t.mesosImage()
	if image == "" {
		return container, nil
	}
	container.Image = splitImage(image)
	if t.sharedDir != "" {
		container.Volumes = []realis.Volume{{HostPath: t.sharedDir, ContainerPath: t.sharedDir}}
	}
	mounted := map[string]spec.Volume{}
	for _, p := range t.processes {
		if own := t.task.ImageOf(p.Process); own != "" && own != image {
			return container, fieldError(p.at+".image", "differs from %s, and Mesos has one image for all of a task's processes"+otherRuntime, image)
		}
		if policy := t.pullPolicy(p); policy != spec.PullIfNotPresent && !strings.Contains(image, "@") {
			return container, fieldError(p.at+".imagePullPolicy", "is %s, and Aurora cannot tell Mesos when to pull; write IfNotPresent, name a digest, or use a container runtime other than mesos", policy)
		}
		if p.Command.IsZero() {
			return container, fieldError(p.at+".command", "is missing, and Thermos cannot run an image's entry point"+otherRuntime)
		}
		for _, m := range t.mounts(p) {
			switch other, taken := mounted[m.MountPath]; {
			case m.HostPath == "" || m.Create || m.Optional || strings.Contains(m.HostPath+m.SubPath+m.MountPath, "{{FC_") || strings.Contains(m.SubPath, "$("):
				return container, fieldError(m.at, "is more than a fixed hostPath, which is all that Aurora can mount"+otherRuntime)
			case taken && other != m.Volume:
				return container, fieldError(m.at, "differs from another process's volume at %s, and under Mesos they share their mounts"+otherRuntime, m.MountPath)
			case !taken:
				mounted[m.MountPath] = m.Volume
				container.Volumes = append(container.Volumes, realis.Volume{HostPath: path.Join(m.HostPath, m.SubPath), ContainerPath: m.MountPath, ReadOnly: m.ReadOnly})
			}
		}
	}
	return container, nil
}

// splitImage cuts a reference at the colon where Aurora joins it again, which
// for one with a digest is inside the digest.
func splitImage(reference string) *realis.DockerImage {
	colon := strings.LastIndexByte(reference, ':')
	if colon <= strings.LastIndexByte(reference, '/') {
		return &realis.DockerImage{Name: reference, Tag: "latest"}
	}
	return &realis.DockerImage{Name: reference[:colon], Tag: reference[colon+1:]}
}

// mesosFetch returns what Mesos's fetcher downloads. The wrapper copies and unpacks that.
func (t *translation) mesosFetch() (list []realis.FetchURI, err error) {
	for i, f := range t.task.Fetch {
		if !t.leftToMesos(f) {
			continue
		}
		if strings.ContainsAny(f.URI, `'\`) {
			return nil, fieldError(item(t.at+".fetch", i), `goes through Mesos's fetcher, which refuses a uri with ' or \`)
		}
		outputFile, _ := t.mesosCopy(i)
		list = append(list, realis.FetchURI{URI: f.URI, Cache: f.Cache, OutputFile: outputFile})
	}
	return list, nil
}
