// Package roster is the template language of spec.Roster. A template is text with
// forms in double braces, which the barrier fills in for one task of a whole gang.
// Single braces and a lone "}}" are plain text, so JSON needs no escaping.
//
// These forms describe the task itself:
//
//	{{host}}                          its agent's name
//	{{port}}     {{port NAME}}        its first port, or one by name
//	{{address}}  {{address NAME}}     host:port, with an IPv6 host in brackets
//	{{index}}    {{index+N}}          its index in its TaskRole, and that plus a constant
//	{{first}}                         1 if its index is 0, and otherwise 0
//	{{hostof ROLE}}                   the host of task 0 of a TaskRole, and 127.0.0.1 if it is that task
//	{{sandbox}}                       the URL under which its observer serves its files, with no final slash
//	{{FC_POD_NAME}}                   FRAMEWORK-ROLE-INDEX; the other five placeholders of spec.Task work too
//
// Inside a block, they describe other tasks. Blocks do not nest.
//
//	{{with ROLE INDEX}}...{{end}}     one task
//	{{with ROLE}}...{{end}}           the task of a TaskRole that must have exactly one
//	{{each ROLE}}...{{end}}           every task of a TaskRole, in index order
//	{{each ROLE "SEP"}}...{{end}}     the same, with a separator, which is a Go string literal
//
// These are the same everywhere:
//
//	{{count ROLE}}   {{count}}        the tasks of a TaskRole, and of the whole Framework
//	{{count*N ROLE}} {{count*N}}      that times a constant
//	{{needs N}}                       only at the start: the template is left out unless the Framework has N tasks or more
//	{{"TEXT"}}                        a Go string literal; {{"{{"}} gives two braces, and see Escape
//
// For example:
//
//	{{with master 0}}{{host}}{{end}}
//	{"worker":[{{each worker ","}}"{{address}}"{{end}}],"task":{"index":{{index}}}}
//	{{each worker}}{{FC_POD_NAME}} slots=2{{"\n"}}{{end}}
//
// Expand fills one in for a task in a status, as a test may want to.
//
// Any other form is an error, as is a TaskRole, index or port that the spec does not
// have. Nothing is escaped on the way out. A template has no
// recursion, so it gives at most its own length, and a host's, for each task.
package roster
