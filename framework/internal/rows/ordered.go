package rows

import (
	"iter"
	"slices"
)

// ordered is a sorted set. It is kept in short pieces, so that adding to a large one moves little.
type ordered[T any] struct {
	compare func(a, b T) int
	// pieces are in order, and none is empty.
	pieces [][]T
}

const longestPiece = 256

// find returns the place of the first item that is not less than the given one. Past the last item, that is the end of the last piece.
func (o *ordered[T]) find(item T) (piece, at int, found bool) {
	if len(o.pieces) == 0 {
		return 0, 0, false
	}
	piece, _ = slices.BinarySearchFunc(o.pieces[:len(o.pieces)-1], item, func(p []T, item T) int { return o.compare(p[len(p)-1], item) })
	at, found = slices.BinarySearchFunc(o.pieces[piece], item, o.compare)
	return piece, at, found
}

// get returns the item that equals the given one.
func (o *ordered[T]) get(item T) (equal T, found bool) {
	piece, at, found := o.find(item)
	if found {
		equal = o.pieces[piece][at]
	}
	return equal, found
}

// add takes an item that the set does not have.
func (o *ordered[T]) add(item T) {
	if len(o.pieces) == 0 {
		o.pieces = [][]T{{item}}
		return
	}
	piece, at, _ := o.find(item)
	items := slices.Insert(o.pieces[piece], at, item)
	o.pieces[piece] = items
	if len(items) > longestPiece {
		half := len(items) / 2
		o.pieces = slices.Replace(o.pieces, piece, piece+1, slices.Clone(items[:half]), slices.Clone(items[half:]))
	}
}

// remove takes out an item that the set has.
func (o *ordered[T]) remove(item T) {
	piece, at, _ := o.find(item)
	o.pieces[piece] = slices.Delete(o.pieces[piece], at, at+1)
	if len(o.pieces[piece]) == 0 {
		o.pieces = slices.Delete(o.pieces, piece, piece+1)
	}
}

// between gives the items from first to last, or the first limit of them if that is not 0.
func (o *ordered[T]) between(first, last T, limit int) iter.Seq[T] {
	return func(yield func(T) bool) {
		piece, at, _ := o.find(first)
		given := 0
		for _, items := range o.pieces[piece:] {
			for _, item := range items[at:] {
				given++
				if o.compare(item, last) > 0 || !yield(item) || given == limit {
					return
				}
			}
			at = 0
		}
	}
}
