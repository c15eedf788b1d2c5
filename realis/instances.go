package realis

import (
	"slices"
	"strconv"
	"strings"
)

// maxInstance bounds what a range can make us allocate. By default Aurora allows a job 4,000 instances.
const maxInstance = 99_999

// ParseInstances reads instances as Aurora's own client writes them, such as
// 0-3,7, and returns them in order. It refuses text that names none.
func ParseInstances(text string) ([]int, error) {
	if strings.TrimSpace(text) == "" {
		return nil, invalidf("the list of instances is empty; write it like 0-3,7")
	}
	var ranges []Range
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 32)
		last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 32)
		switch {
		case firstErr != nil || lastErr != nil:
			return nil, invalidf("the instances are %.60q; write them like 0-3,7", text)
		case last < first:
			return nil, invalidf("the range %d-%d is empty; write the lower instance first", first, last)
		case last > maxInstance:
			return nil, invalidf("instance %d is above the limit of %d", last, maxInstance)
		}
		ranges = append(ranges, Range{int(first), int(last)})
	}
	return InstancesIn(ranges), nil
}

// InstancesIn lists the instances of some ranges in order, each once.
func InstancesIn(ranges []Range) []int {
	var instances []int
	next := 0
	for _, r := range slices.SortedFunc(slices.Values(ranges), compareRanges) {
		for next = max(next, r.First); next <= r.Last; next++ {
			instances = append(instances, next)
		}
	}
	return instances
}

// RangesOf returns the fewest ranges that hold just these instances.
func RangesOf(instances []int) []Range {
	var ranges []Range
	for _, n := range sortedSet(instances) {
		if last := len(ranges) - 1; last >= 0 && ranges[last].Last == n-1 {
			ranges[last].Last = n
		} else {
			ranges = append(ranges, Range{n, n})
		}
	}
	return ranges
}

// FormatRanges writes what [ParseInstances] reads.
func FormatRanges(ranges []Range) string {
	return strings.Join(convert(ranges, func(r Range) string {
		if r.First == r.Last {
			return strconv.Itoa(r.First)
		}
		return strconv.Itoa(r.First) + "-" + strconv.Itoa(r.Last)
	}), ",")
}
