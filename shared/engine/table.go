package engine

import (
	"bytes"
	"math"
	"math/bits"

	"github.com/zeebo/xxh3"
)

const (
	// pageTarget is the mean room at which a table grows by a page. It weighs
	// Redis's 70 bytes or so for each field against the bytes that a read or a
	// write of one item moves.
	pageTarget = 272
	// A page's room is its size rounded up to this. So most changes to a set
	// leave its table as it was, and with it the page of its entity.
	grain = 32
)

func roomOf(data []byte) int64 { return int64(len(data)+grain-1) / grain * grain }

// Table ids. Every large set of members has one of its own.
const (
	countersTable = 1 + iota
	entitiesTable
	seenTable
	firstSetTable
)

// A table maps keys to values by linear hashing: it grows and shrinks by one
// page at a time, and a key's page follows from the number of pages alone.
// Each of its pages exists, so a missing one is damage, never a zero.
type table struct {
	id, pages uint32
	room      int64 // of all its pages
}

func (t table) field(index uint32) Field { return Field(t.id)<<32 | Field(index) }

// depth is the number of hash bits that tell the keys of a page.
func (t table) locate(hash uint64) (index uint32, depth int) {
	depth = bits.Len32(t.pages)
	index = uint32(hash) & (1<<depth - 1)
	if half := uint32(1) << (depth - 1); index|half >= t.pages {
		return index &^ half, depth - 1
	}
	return index, depth
}

// parent returns the page that the given one was split from.
func parent(index uint32) uint32 { return index &^ (1 << (bits.Len32(index) - 1)) }

func (p *pages) newTable(id uint32) table {
	t := table{id: id, pages: 1}
	p.create(t.field(0))
	return t
}

func (p *pages) hash(t table, key []byte) uint64 {
	if t.id == entitiesTable { // all that is kept of an entity shares a page
		key = key[:max(0, len(key)-aspectSize)]
	}
	return xxh3.HashSeed(key, p.seed)
}

func (p *pages) fieldOf(t table, key []byte) Field {
	index, _ := t.locate(p.hash(t, key))
	return t.field(index)
}

// pageOf returns the key's page, or nil if it is not held.
func (p *pages) pageOf(t table, key []byte) *page { return p.get(p.fieldOf(t, key)) }

// ask leaves the key's page to getAsked.
func (p *pages) ask(t table, key []byte) { p.asked = append(p.asked, p.fieldOf(t, key)) }

// A cell is the place of a key in a table. It lasts until the table changes.
type cell struct {
	page *page // nil if not held
	slot
}

// search spares the walk over the items where a key is usually absent: most
// ids are new, and most users are in no given set.
func (t table) search(data, key []byte) slot {
	if t.id >= seenTable && !bytes.Contains(data, key) {
		return slot{start: len(data), end: len(data)}
	}
	return findItem(data, key)
}

func (p *pages) find(t table, key []byte) cell {
	pg := p.pageOf(t, key)
	if pg == nil {
		return cell{}
	}
	return cell{pg, t.search(pg.data, key)}
}

// peek returns a key's value. It spares the search of a page that is wanted, and returns nil.
func (p *pages) peek(t table, key []byte) []byte {
	if pg := p.pageOf(t, key); pg != nil && pg.round != p.round {
		return t.search(pg.data, key).value
	}
	return nil
}

// put sets the value in a cell whose page is held; nil removes it.
func (p *pages) put(t *table, c cell, key, value []byte) {
	if (value == nil) == (c.value == nil) && bytes.Equal(value, c.value) {
		return
	}
	p.edit(c.page)
	p.replace(t, c.page, putItem(c.page.data, c.slot, key, value))
}

// filter removes from a held page the items that keep refuses.
func (p *pages) filter(t *table, pg *page, keep func(key, value []byte) bool) {
	p.edit(pg)
	p.replace(t, pg, keepItems(pg.data, keep))
}

func (p *pages) replace(t *table, pg *page, data []byte) {
	t.room += roomOf(data) - roomOf(pg.data)
	pg.data = data
	p.balance(t)
}

// idealPages is the nearest number of pages that suits the table's size.
func (t table) idealPages() uint32 {
	fewest := uint32(max(1, (t.room+pageTarget-1)/pageTarget))
	return min(max(t.pages, fewest), max(1, uint32(t.room*3/pageTarget)))
}

// balance splits or merges pages as far as those that it needs are held.
func (p *pages) balance(t *table) {
	for ideal := t.idealPages(); t.pages < ideal && p.split(t) || t.pages > ideal && p.merge(t); {
	}
}

// wantBalance asks for the pages that balance still needs, up to a bound.
func (p *pages) wantBalance(t table) {
	ideal := t.idealPages()
	for i := t.pages; i < min(ideal, 2*t.pages, t.pages+commitPages); i++ {
		if from := parent(i); from < t.pages {
			p.get(t.field(from))
		}
	}
	for i := t.pages - 1; i >= ideal && t.pages-i <= commitPages; i-- {
		p.get(t.field(i))
		p.get(t.field(parent(i)))
	}
}

func (p *pages) split(t *table) bool {
	from := p.get(t.field(parent(t.pages)))
	if from == nil {
		return false
	}
	bit := uint64(1) << (bits.Len32(t.pages) - 1)
	to := p.create(t.field(t.pages))
	to.data = make([]byte, 0, len(from.data)*3/4)
	p.edit(from)
	t.room -= roomOf(from.data)
	from.data = keepItems(from.data, func(key, value []byte) bool {
		stays := p.hash(*t, key)&bit == 0
		if !stays {
			to.data = appendItem(to.data, key, value)
		}
		return stays
	})
	t.room += roomOf(from.data) + roomOf(to.data)
	t.pages++
	return true
}

func (p *pages) merge(t *table) bool {
	last, to := p.get(t.field(t.pages-1)), p.get(t.field(parent(t.pages-1)))
	if last == nil || to == nil {
		return false
	}
	p.edit(to)
	t.room -= roomOf(to.data) + roomOf(last.data)
	to.data = append(to.data, last.data...)
	t.room += roomOf(to.data)
	p.drop(last.field)
	t.pages--
	return true
}

// A key's rank is its hash with the bits reversed. A page holds one range of
// ranks, so a scan by rank meets each key once however the table changes.
const lastRank = math.MaxUint64

func (p *pages) rank(t table, key []byte) uint64 { return bits.Reverse64(p.hash(t, key)) }

// pageAt returns the page for a rank, or nil, and the last rank that it covers.
func (p *pages) pageAt(t table, rank uint64) (pg *page, last uint64) {
	index, depth := t.locate(bits.Reverse64(rank))
	return p.get(t.field(index)), rank | lastRank>>depth
}

// wantAhead asks for up to n pages from a rank on.
func (p *pages) wantAhead(t table, rank uint64, n int) {
	for ; n > 0; n-- {
		_, last := p.pageAt(t, rank)
		if last == lastRank {
			return
		}
		rank = last + 1
	}
}

// each visits the items of a table whose pages are all held.
func (p *pages) each(t table, visit func(key, value []byte)) {
	for i := range t.pages {
		for key, value := range items(p.get(t.field(i)).data) {
			visit(key, value)
		}
	}
}
