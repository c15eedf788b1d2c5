package realis

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/apache/thrift/lib/go/thrift"

	"github.com/substorm-dev/substorm/realis/aurora"
)

// The sizes of what the scanner insists on in each kind of element.
const (
	leastTaskBytes  = 50
	leastEventBytes = 19
	leastLabelBytes = 15
	leastPortBytes  = 8
)

// A taskScanner copies every string out of the reply. Those that tasks have in
// common are made once, and those of one task share one allocation.
type taskScanner struct {
	scanner
	common interner
	last   *TaskState // the task before, whose common strings are likely to come again
	own    []ownText

	configs []configSlot    // the latest for each jobHint, modulo its length
	recent  [8]scannedEvent // the latest at each place in a task's events

	events    slab[TaskEvent]
	ports     slab[Port]
	labels    slab[Label]
	newConfig slab[scannedConfig]
}

// A scannedConfig is what is read of a configuration. That is most of a task's
// bytes, and the same in each task of a job, so it is read once and then compared.
type scannedConfig struct {
	encoded  []byte
	job      JobKey
	metadata []Label
}

type configSlot struct {
	hint   uint64
	config *scannedConfig
}

// A scannedEvent is an event without its time, which is often all that tells two tasks' events apart.
type scannedEvent struct {
	encoded []byte
	event   TaskEvent
}

// An ownText is a string of the current task that is still in the reply.
type ownText struct {
	to   *string
	from []byte
}

// The place of the tasks in a reply: the member of the Result union, and the list within it.
const tasksResult, tasksList = tagStruct | 3, tagList | 1

func newTaskScanner(reply []byte) *taskScanner {
	return &taskScanner{scanner: scanner{data: reply}, common: interner{}, last: &TaskState{}}
}

// scanTasks reads a successful reply to getTasksWithoutConfigs or getTasksStatus.
func scanTasks(method string, reply []byte) (tasks []TaskState, ok bool) {
	s := newTaskScanner(reply)
	ok = s.reply(method, tasksResult, tasksList, func() { tasks, _ = s.tasks(s.structs(leastTaskBytes)) })
	return tasks, ok
}

// tasks reads n tasks, or those that come before it gives up. It also returns where the last of them ends.
func (s *taskScanner) tasks(n int) (tasks []TaskState, end int) {
	tasks, s.configs = makeOrNil[TaskState](n), make([]configSlot, n)
	for i := range tasks {
		s.task(&tasks[i])
		if s.gaveUp {
			return tasks[:i], end
		}
		s.last, end = &tasks[i], s.pos
	}
	return tasks, end
}

func (s *taskScanner) task(t *TaskState) {
	var seen fieldSet
	var config *scannedConfig
	for field := s.field(); field != 0; field = s.field() {
		switch field {
		case tagStruct | 1:
			config = s.assignment(t)
		case tagI32 | 2:
			t.Status = s.status()
		case tagList | 4:
			t.Events = s.events.take(s.structs(leastEventBytes))
			for i := range t.Events {
				s.event(&t.Events[i], &s.recent[i%len(s.recent)])
			}
		case tagString | 5:
			s.keep(&t.AncestorID, s.text())
		default:
			s.skip(field)
			continue
		}
		s.once(&seen, field)
	}
	if s.require(config != nil && seen.has(1<<2)); !s.gaveUp {
		s.copyOwn()
		t.Job, t.Metadata = config.job, config.metadata
		s.require(t.ID != "")
	}
}

func (s *taskScanner) assignment(t *TaskState) (config *scannedConfig) {
	var seen fieldSet
	var id []byte
	for field := s.field(); field != 0; field = s.field() {
		switch field {
		case tagString | 1:
			id = s.text()
			s.keep(&t.ID, id)
		case tagString | 3:
			t.Host = s.common.get(s.text(), "")
		case tagStruct | 4:
			config = s.config(jobHint(id))
		case tagMap | 5:
			t.Ports = s.assignedPorts()
		case tagI32 | 6:
			t.Instance = s.i32()
		default:
			s.skip(field)
			continue
		}
		s.once(&seen, field)
	}
	s.require(seen.has(1 << 6))
	return config
}

var statusNames = func() (names [32]Status) {
	for i := range names {
		names[i] = Status(enumName(aurora.ScheduleStatus(i)))
	}
	return names
}()

func (s *taskScanner) status() Status {
	n := s.i32()
	if n < 0 || n >= len(statusNames) {
		s.giveUp()
		return ""
	}
	return statusNames[n]
}

// event takes the time to be the first field, as Aurora has it.
func (s *taskScanner) event(e *TaskEvent, recent *scannedEvent) {
	s.require(s.field() == tagI64|1)
	e.Time = fromMillis(s.i64())
	if !s.skipSame(recent.encoded) {
		start := s.pos
		recent.event = s.restOfEvent(recent.event.Scheduler)
		recent.encoded = s.data[start:s.pos]
	}
	e.Status, e.Message, e.Scheduler = recent.event.Status, recent.event.Message, recent.event.Scheduler
}

func (s *taskScanner) restOfEvent(likelyScheduler string) (e TaskEvent) {
	seen := fieldSet(1 << 1)
	for field := s.field(); field != 0; field = s.field() {
		switch field {
		case tagI64 | 1:
		case tagI32 | 2:
			e.Status = s.status()
		case tagString | 3:
			e.Message = s.common.get(s.text(), "")
		case tagString | 4:
			e.Scheduler = s.common.get(s.text(), likelyScheduler)
		default:
			s.skip(field)
			continue
		}
		s.once(&seen, field)
	}
	s.require(seen.has(1 << 2))
	return e
}

func (s *taskScanner) assignedPorts() []Port {
	key, value := s.kind(), s.kind()
	s.require(key == thrift.STRING && value == thrift.I32)
	ports := s.ports.take(s.count(leastPortBytes))
	for i := range ports {
		ports[i] = Port{s.common.get(s.text(), at(s.last.Ports, i).Name), s.i32()}
	}
	if len(ports) > 1 {
		slices.SortFunc(ports, func(a, b Port) int { return cmp.Compare(a.Name, b.Name) })
	}
	for i := 1; i < len(ports); i++ {
		s.require(ports[i-1].Name != ports[i].Name)
	}
	return ports
}

var hintSeed = maphash.MakeSeed()

// jobHint hashes the part of a task id, role-environment-name-instance-UUID, that
// names its job. A wrong hint costs only time.
func jobHint(id []byte) uint64 {
	const uuidLength = 36
	id = id[:max(0, len(id)-len("-")-uuidLength)]
	return maphash.Bytes(hintSeed, id[:bytes.LastIndexByte(id, '-')+1])
}

func (s *taskScanner) config(hint uint64) *scannedConfig {
	start, slot := s.pos, &s.configs[hint%uint64(len(s.configs))]
	if slot.hint == hint && slot.config != nil && s.skipSame(slot.config.encoded) {
		return slot.config
	}
	config := &s.newConfig.take(1)[0]
	var seen fieldSet
	for field := s.field(); field != 0; field = s.field() {
		switch field {
		case tagStruct | 28:
			var key [3][]byte
			s.texts(key[:])
			config.job.Role, config.job.Environment = s.common.get(key[0], s.last.Job.Role), s.common.get(key[1], s.last.Job.Environment)
			s.keep(&config.job.Name, key[2])
		case tagSet | 27:
			config.metadata = s.metadata()
		default:
			s.skip(field)
			continue
		}
		s.once(&seen, field)
	}
	s.require(seen.has(1 << 28))
	config.encoded, *slot = s.data[start:s.pos], configSlot{hint, config}
	return config
}

func (s *taskScanner) metadata() []Label {
	labels := s.labels.take(s.structs(leastLabelBytes))
	for i := 0; i < len(labels) && !s.gaveUp; i++ {
		var label [2][]byte
		s.texts(label[:])
		labels[i].Key = s.common.get(label[0], at(s.last.Metadata, i).Key)
		s.keep(&labels[i].Value, label[1])
	}
	return labels
}

// at returns an element of a list, or zero beyond its end.
func at[T any](list []T, i int) (element T) {
	if i < len(list) {
		return list[i]
	}
	return element
}

// keep has a string set by the time that the current task ends.
func (s *taskScanner) keep(to *string, from []byte) {
	const mostWaiting = 64
	if s.own = append(s.own, ownText{to, from}); len(s.own) == mostWaiting {
		s.copyOwn()
	}
}

func (s *taskScanner) copyOwn() {
	size := 0
	for _, text := range s.own {
		size += len(text.from)
	}
	var all strings.Builder
	all.Grow(size)
	for _, text := range s.own {
		start := all.Len()
		all.Write(text.from)
		*text.to = all.String()[start:]
	}
	s.own = s.own[:0]
}
