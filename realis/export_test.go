package realis

// A poll hides whether its reply was scanned or fell to the generated code, and the tests must know.
var (
	ScanTasks = scanTasks
	ScanJobs  = scanJobs

	EnvironmentProxy = &environmentProxy

	DecodeReply          = decodeReply
	TaskStatesFromThrift = taskStatesFromThrift
	JobCountsFromThrift  = jobCountsFromThrift
)
