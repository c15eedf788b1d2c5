package record

import (
	"bytes"
	"encoding/json"

	"github.com/klauspost/compress/s2"
)

// Folded is a Record that is not in use, in a fraction of the room. Its fields are what can be read without unfolding it.
type Folded struct {
	UID                     string
	AuroraRole, Environment string
	Generation              int64
	// Jobs are the Record's own, and not copies.
	Jobs []*Job

	// rest is all else, as JSON that is compressed against the dictionary.
	rest       []byte
	dictionary *s2.Dict
}

// Folder folds Records. Its zero value is ready, and is for one goroutine.
type Folder struct {
	// dictionary is the JSON of the first Record. Most of a small one is the names of fields, which all have in common.
	dictionary *s2.Dict
}

// Fold returns r in its folded form, and leaves r as it is.
func (f *Folder) Fold(r *Record) (*Folded, error) {
	rest := r.Unpacked()
	rest.Jobs = nil
	text, err := json.Marshal(rest)
	if err != nil {
		return nil, err
	}
	if f.dictionary == nil {
		f.dictionary = s2.MakeDict(text, nil)
	}
	metadata, aurora := &r.Framework.Metadata, &r.Framework.Spec.Aurora
	return &Folded{
		UID: metadata.UID, AuroraRole: aurora.Role, Environment: aurora.Environment,
		Generation: metadata.Generation, Jobs: r.Jobs,
		rest: bytes.Clone(f.dictionary.Encode(nil, text)), dictionary: f.dictionary, // the clone has no spare room
	}, nil
}

// Unfold returns the Record, packed. It has been through JSON, just as one that is loaded from a store.
func (f *Folded) Unfold() (*Record, error) {
	text, err := f.dictionary.Decode(nil, f.rest)
	if err != nil {
		return nil, err
	}
	r := new(Record)
	if err := json.Unmarshal(text, r); err != nil {
		return nil, err
	}
	r.Jobs = f.Jobs
	r.Pack()
	return r, nil
}
