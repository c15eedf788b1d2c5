package store

import "github.com/substorm-dev/substorm/framework/internal/rows"

// The sections are part of the stored format, so their numbers never change. A row's data is JSON unless it says otherwise.

// The sections of an object.
const (
	// SubmittedRow, RequestsRow and StatusRow each have one row: a submittedRecord, Requests and a statusRecord.
	SubmittedRow rows.Section = 1
	RequestsRow  rows.Section = 2
	StatusRow    rows.Section = 3
	// FileRows are empty, and are named by the SHA-256 of each file that the object may read.
	FileRows rows.Section = 4
	// EarlierRows each have a record.Earlier, and are indexed by its Generation.
	EarlierRows rows.Section = 5
	// TermsRow has the Terms under which the object is among the ListingRows.
	TermsRow rows.Section = 6

	// TaskRows are the tasks of the current Framework attempt, by TaskRole and index.
	TaskRows rows.Section = 10
	// JobRows are by the job's name.
	JobRows rows.Section = 11
	// EndedAttemptRows are indexed by the Framework attempt's ID.
	EndedAttemptRows rows.Section = 12
	// EndedTaskRows are by TaskRole and index, and then by EndedOrdinal.
	EndedTaskRows rows.Section = 13
	// ReadingRows are named by the Aurora task's id, and indexed by the order in which they began.
	ReadingRows rows.Section = 14
	// PointRows each have a run of points. They are named by PointsName, and indexed by the last step in them.
	PointRows rows.Section = 15
	// ArrivalRows each have an Aurora task's id, and are by TaskRole and index.
	ArrivalRows rows.Section = 16
	// NotableRows each have the spec.IndexRanges of the notable tasks in one page, and are by TaskRole and page.
	NotableRows rows.Section = 17

	// EntryRows are what a parent remembers of each of its children, indexed by a number of its own choice.
	EntryRows rows.Section = 20
)

// The sections that belong to no object.
const (
	// ClaimRows are by the name that is claimed.
	ClaimRows rows.Section = 100
	// FenceRows are named by FenceName.
	FenceRows rows.Section = 101
	// ContentRows hold the bytes of each file once, by SHA-256, in pieces that are indexed from 0.
	ContentRows rows.Section = 102
	// ContentUserRows are empty. There is one for each of the FileRows, indexed by the ID of its object, and one for each of the UploadRows.
	ContentUserRows rows.Section = 103
	// QueueConfigRows and QueueTreeRows are by cluster. So are QueueWaitRows, which share out the waiting work among their indexes.
	QueueConfigRows rows.Section = 104
	QueueTreeRows   rows.Section = 105
	QueueWaitRows   rows.Section = 106
	// HorizonRow has the highest revision of any object that has been purged.
	HorizonRow rows.Section = 107
	// GoneRows have the UIDs of Frameworks that have been removed, and their count.
	GoneRows rows.Section = 108
	// RequestKeyRows are by the ID of a RequestKey. RequestKeyDueRows are empty, and are named by a time and such an ID.
	RequestKeyRows    rows.Section = 109
	RequestKeyDueRows rows.Section = 110
	// TokenRows are by a token's ID. RevocationRow has the revision at which one was last revoked.
	TokenRows     rows.Section = 111
	RevocationRow rows.Section = 112
	// UploadRows are empty. They are named by an uploader and a SHA-256, indexed by the size, and have the Unix time of the
	// last use as their ordinal. UploadTallyRows each have an UploadRoom, and are indexed by the uploader.
	UploadRows      rows.Section = 113
	UploadTallyRows rows.Section = 114
	// ClusterRows each have the name of a cluster, and are by what its scheduler calls itself.
	ClusterRows rows.Section = 115
	// ListingRows are empty. They are named by a Term and the key of a latest run that has it, and indexed by that run's ID.
	ListingRows rows.Section = 120
)

// EndedOrdinal orders the ended attempts of one task index: by Framework attempt, and then by the
// number of task attempts that the Framework had ended before.
func EndedOrdinal(frameworkAttempt int, endedBefore int64) int64 {
	return int64(frameworkAttempt)<<endedBits | endedBefore
}

const endedBits = 36

// PointsName names the PointRows of one metric of one Aurora task.
func PointsName(auroraTaskID, metric string) string { return auroraTaskID + " " + metric }

// FenceName names one of the FenceRows.
func FenceName(f Fence) string { return f.Role + "/" + f.Environment + "/" + f.Name + " " + f.Cluster }

// ContentPiece is the size of each of a file's ContentRows but the last, which is shorter and may be empty.
const ContentPiece = 256 << 10
