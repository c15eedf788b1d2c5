// Package dashboard shows a framework.Service in a browser: what runs, why it waits and why it failed.
//
// Every page and button goes through the Service as a confined user. Sign-ins are kept in its store, so
// they outlast a restart and hold for every process that shares the store.
//
// Serve what [New] returns alone, or give it to a server.Config as its Dashboard, which adds deadlines for slow
// peers. The pages load nothing from elsewhere.
//
// # With much work
//
// A page stays small by reading only a part:
//
//   - The list of work has 40 names in each group. A whole name, a kind, a user and a label are looked up. If a
//     search for part of a name, a state or a queue leaves more than 1,200 names, it chooses among the first
//     1,200 and the runs that changed last, so a newer run may be missing.
//   - A Framework's page lists up to 32 tasks, and a role's own pages have the rest. Past 1,000 tasks, what
//     they wait for is told from a sample. The task that failed the run is always shown.
//   - A task's output opens at its last 300 lines and keeps 5,000. It skips ahead if the task writes faster
//     than the browser reads.
//
// The API's limits on rates do not apply. Sixteen of a user's pages and sixteen of their downloads are worked
// on at a time, and the others wait.
//
// # Safety
//
// A browser trades its token for a cookie that scripts cannot read. That works for the dashboard alone, for 30
// days, or until its user signs out or the token ends. Each user can have 64 browsers signed in, and then the
// oldest is signed out. A browser that came by a [Dashboard.SignInLink] is listed among the tokens, and can be
// revoked like one.
//
// A change that another site's page asks for is refused, and a content security policy allows only the server's
// own script and style. What users and tasks write is always shown as text, and a file is only ever downloaded.
// A button acts on the run that its page shows, never on a later one, and a form that is sent twice acts once.
package dashboard
