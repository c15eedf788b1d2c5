// Package embedded has the marks by which a client knows the embedded scheduler.
package embedded

import "strings"

// ClusterPrefix begins the name that it gives its cluster in each reply.
const ClusterPrefix = "local-uid-"

// IsCluster reports whether a name is that of any user's embedded scheduler.
func IsCluster(name string) bool { return strings.HasPrefix(name, ClusterPrefix) }

// OpenSuffix ends the name of one that serves every user of its machine.
const OpenSuffix = "-open"

// IsClosed reports whether a name is that of an embedded scheduler which is not open.
func IsClosed(name string) bool { return IsCluster(name) && !strings.HasSuffix(name, OpenSuffix) }
