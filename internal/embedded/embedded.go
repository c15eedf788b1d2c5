// Package embedded has the marks by which a client knows the embedded scheduler.
package embedded

import "strings"

// ClusterPrefix begins the name that it gives its cluster in each reply.
const ClusterPrefix = "local-uid-"

// IsCluster reports whether a name is that of any user's embedded scheduler.
func IsCluster(name string) bool { return strings.HasPrefix(name, ClusterPrefix) }
