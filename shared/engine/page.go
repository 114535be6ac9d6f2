package engine

import (
	"encoding/binary"
	"iter"
	"slices"
)

// A page's data is a list of items in no order. An item is the length of its
// key, the length of its value, the key and the value.

// itemAt returns where the key, the value and the next item begin.
func itemAt(data []byte, at int) (key, value, end int) {
	if k, v := int(data[at]), int(data[at+1]); k|v < 0x80 {
		return at + 2, at + 2 + k, at + 2 + k + v
	}
	return longItemAt(data, at)
}

func longItemAt(data []byte, at int) (key, value, end int) {
	d := decoder{rest: stringOf(data[at:])}
	k, v := d.count(), d.count()
	if d.bad {
		return 0, 0, len(data) + 1
	}
	key = len(data) - len(d.rest)
	return key, key + k, key + k + v
}

// wellFormed reports whether data may be given to the other functions here.
func wellFormed(data []byte) bool {
	at := 0
	for at+2 <= len(data) {
		_, _, at = itemAt(data, at)
	}
	return at == len(data)
}

func items(data []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		for at := 0; at < len(data); {
			key, value, end := itemAt(data, at)
			if !yield(data[key:value], data[value:end]) {
				return
			}
			at = end
		}
	}
}

func appendItem(data, key, value []byte) []byte {
	data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(len(key))), uint64(len(value)))
	return append(append(data, key...), value...)
}

// A slot is where an item is, or would go, in a page's data.
type slot struct {
	start, end int
	value      []byte // nil if there is no such item
}

// findItem takes a key that is not empty.
func findItem(data, key []byte) slot {
	last := key[len(key)-1]
	for at := 0; at < len(data); {
		k, v := int(data[at]), int(data[at+1])
		from, value, end := at+2, at+2+k, at+2+k+v
		if k|v >= 0x80 {
			from, value, end = longItemAt(data, at)
		}
		if value-from == len(key) && data[value-1] == last && string(data[from:value]) == string(key) {
			return slot{at, end, data[value:end:end]}
		}
		at = end
	}
	return slot{start: len(data), end: len(data)}
}

// putItem changes data in place. A nil value removes the item.
func putItem(data []byte, s slot, key, value []byte) []byte {
	if value == nil {
		return slices.Delete(data, s.start, s.end)
	}
	if s.value != nil && len(value) == len(s.value) {
		copy(data[s.end-len(value):], value)
		return data
	}
	return appendItem(slices.Delete(data, s.start, s.end), key, value)
}

// keepItems removes, in place, the items that keep refuses.
func keepItems(data []byte, keep func(key, value []byte) bool) []byte {
	kept := 0
	for at := 0; at < len(data); {
		key, value, end := itemAt(data, at)
		if keep(data[key:value], data[value:end]) {
			if kept != at {
				copy(data[kept:], data[at:end])
			}
			kept += end - at
		}
		at = end
	}
	return data[:kept]
}
