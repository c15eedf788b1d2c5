package doctor

import "time"

// SetPatience shortens the tasks' own waits, and leaves the timeout long enough for a busy machine.
func SetPatience(o *Options, patience time.Duration) { o.patience = patience }
