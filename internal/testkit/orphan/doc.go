// Package orphan keeps the servers that tests start from outliving them.
package orphan
