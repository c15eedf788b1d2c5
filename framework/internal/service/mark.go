package service

import (
	"fmt"
	"hash/crc32"
)

// mark is how one run stood when it was last reported. As text, it is the cursor from which its events or trials are resumed.
type mark struct {
	revision int64
	// controller is a checksum of the description of its controller, which can change with no new revision.
	controller uint32
}

func markOf(revision int64, controller string) mark {
	return mark{revision, crc32.ChecksumIEEE([]byte(controller))}
}

func (m mark) String() string { return cursor{m.revision, int64(m.controller)}.String() }

// parseMark gives the zero mark for "".
func parseMark(text string) (mark, error) {
	if text == "" {
		return mark{}, nil
	}
	c, err := parseCursor(text)
	if err == nil && c.revision <= 0 {
		err = fmt.Errorf("%w: %q is not a cursor", ErrInvalid, text)
	}
	return mark{c.revision, uint32(c.id)}, err
}
