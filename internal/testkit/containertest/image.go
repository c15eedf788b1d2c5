package containertest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// Image describes a container image. A test may change what [Busybox], [Bash] and [NoShell] return.
type Image struct {
	Entrypoint, Cmd []string
	// Env holds NAME=VALUE.
	Env              []string
	WorkingDir, User string
	// Files are keyed by absolute path. The directories above them are implied.
	Files map[string]File
}

// File is a regular file, or a symbolic link or directory, in an image.
type File struct {
	Content []byte
	// Mode is 0o755 when zero. With fs.ModeDir, the file is a directory.
	Mode fs.FileMode
	Link string
}

// Script returns a file that runs in the image's sh.
func Script(text string) File { return File{Content: []byte("#!/bin/sh\n" + text + "\n")} }

// Busybox returns an image with sh and the usual small programs, and without bash or Python.
// It starts in /app, sets IMAGE_VARIABLE to "from the image", and has /opt/image/bin first on its PATH.
// Its entry point is `show entry`, with the argument "default"; show prints its arguments as <entry><default>.
func Busybox(t testing.TB) Image {
	t.Helper()
	image := Image{
		Entrypoint: []string{"show", "entry"}, Cmd: []string{"default"}, WorkingDir: "/app",
		Env: []string{"PATH=/opt/image/bin:/usr/bin:/bin", "IMAGE_VARIABLE=from the image"},
		Files: map[string]File{
			"/opt/image/bin/show": Script(`printf '<%s>' "$@"; echo`),
			"/app/in-the-image":   {Mode: 0o644},
			"/tmp":                {Mode: fs.ModeDir | 0o777},
			"/etc/passwd":         {Mode: 0o644, Content: []byte("root:x:0:0:root:/root:/bin/sh\n")},
			"/etc/group":          {Mode: 0o644, Content: []byte("root:x:0:\n")},
			"/usr/bin/env":        {Link: "/bin/busybox"},
		},
	}
	image.Install(t, "busybox", "/bin/busybox")
	for applet := range strings.FieldsSeq(output(t, "busybox", "--list")) {
		if applet != "busybox" && applet != "bash" {
			image.Files["/bin/"+applet] = File{Link: "busybox"}
		}
	}
	return image
}

// Bash returns [Busybox] with bash as well.
func Bash(t testing.TB) Image {
	t.Helper()
	image := Busybox(t)
	image.Install(t, "bash", "/bin/bash")
	return image
}

// NoShell returns an image whose only programs are /bin/echo, env, cat and sleep. Its entry point prints "no shell".
func NoShell(t testing.TB) Image {
	t.Helper()
	image := Image{Entrypoint: []string{"/bin/echo"}, Cmd: []string{"no shell"}, Env: []string{"PATH=/bin"}, Files: map[string]File{}}
	image.Install(t, "busybox", "/bin/echo")
	for _, applet := range []string{"env", "cat", "sleep"} {
		image.Files["/bin/"+applet] = File{Link: "echo"}
	}
	return image
}

var libraryPath = regexp.MustCompile(`(/\S+) \(0x`)

// Install copies a program of this machine to a path in the image, with the libraries that it is linked to.
func (i Image) Install(t testing.TB, program, target string) {
	t.Helper()
	source, err := exec.LookPath(program)
	if err != nil {
		Unavailable(t, "the test's image needs %s: %v", program, err)
	}
	sources := map[string]string{target: source}
	libraries, _ := exec.Command("ldd", source).Output() // it fails for a static program
	for _, match := range libraryPath.FindAllStringSubmatch(string(libraries), -1) {
		sources[match[1]] = match[1]
	}
	for target, source := range sources {
		content, err := os.ReadFile(source)
		if err != nil {
			t.Fatal(err)
		}
		i.Files[target] = File{Content: content}
	}
}

func output(t testing.TB, program string, args ...string) string {
	t.Helper()
	out, err := exec.Command(program, args...).Output()
	if err != nil {
		t.Fatalf("%s: %v", program, err)
	}
	return string(out)
}

// archive returns the files as a layer, before and after compression.
func archive(files map[string]File) (plain, compressed []byte, err error) {
	all := maps.Clone(files)
	for name := range files {
		for dir := path.Dir(name); len(dir) > 1; dir = path.Dir(dir) {
			if _, ok := all[dir]; !ok {
				all[dir] = File{Mode: fs.ModeDir | 0o755}
			}
		}
	}
	var tarred, zipped bytes.Buffer
	w := tar.NewWriter(&tarred)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		file := all[name]
		header := &tar.Header{Name: name[1:], Mode: int64(file.Mode.Perm()), Size: int64(len(file.Content)), ModTime: time.Unix(1e9, 0)}
		switch {
		case file.Link != "":
			header.Typeflag, header.Linkname = tar.TypeSymlink, file.Link
		case file.Mode.IsDir():
			header.Typeflag, header.Name = tar.TypeDir, header.Name+"/"
		}
		if header.Mode == 0 {
			header.Mode = 0o755
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, nil, err
		}
		if _, err := w.Write(file.Content); err != nil {
			return nil, nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, nil, err
	}
	z, _ := gzip.NewWriterLevel(&zipped, gzip.NoCompression) // the level is valid
	if _, err := z.Write(tarred.Bytes()); err != nil {
		return nil, nil, err
	}
	err = z.Close()
	return tarred.Bytes(), zipped.Bytes(), err
}
