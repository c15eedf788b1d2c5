// Package fetchuri says which of the URIs under a task's fetch its wrapper can get. The others are left to Mesos.
package fetchuri

import (
	"slices"
	"strings"
)

// LocalPath returns the file on the agent that a URI names, if it names one.
func LocalPath(uri string) (string, bool) {
	path := strings.TrimPrefix(strings.TrimPrefix(uri, "file://localhost"), "file://")
	return path, strings.HasPrefix(path, "/")
}

// IsDownload reports whether curl gets a URI.
func IsDownload(uri string) bool {
	scheme, _, _ := strings.Cut(uri, "://")
	return slices.Contains([]string{"http", "https", "ftp", "ftps"}, strings.ToLower(scheme))
}

// NeedsMesos reports whether only Mesos's fetcher can get a URI. It has the agent's Hadoop client for other schemes.
func NeedsMesos(uri string) bool {
	_, local := LocalPath(uri)
	return !local && !IsDownload(uri)
}
