// Package yamldoc reads YAML and JSON strictly, and remembers where everything was written.
//
// Parse turns a file into one tree of Nodes for each document, with aliases and
// merge keys resolved and every scalar kept as the text that was written. A
// Decoder then fills a Go value from a tree, guided by json tags. The Go type
// alone decides what a scalar means, so 1.10 stays "1.10" in a string and "3" is
// 3 in an int.
//
// Every fault is an *Error with a line, and with a path where there is one.
package yamldoc
