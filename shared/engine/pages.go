package engine

import (
	"fmt"
	"maps"
	"slices"
)

const (
	// pageOverhead is about what a held page costs in memory beside its data.
	pageOverhead = 120
	cacheLine    = 64
)

type page struct {
	data    []byte
	field   Field
	edition uint64
	round   uint64 // in which it was last wanted
	missing bool   // wanted and not yet loaded
	owned   bool   // data may be changed in place
	dirty   bool
	dropped bool
}

// pages holds some or all of a shard's pages, and does no I/O. Asking for a
// page that is not held puts it on the wanted list, for the caller to load.
type pages struct {
	seed    uint64 // of the hash that spreads keys over pages
	held    map[Field]*page
	asked   []Field
	wanted  []Field
	dirty   []*page
	spare   []page
	sealed  []byte // the pages of the latest change
	round   uint64
	touched byte // keeps the compiler from dropping the reads of getAsked
	// A page is also wanted if it is not of its half's edition. Only a view sets these.
	editions [2]uint64
}

// noEdition makes every page of a half wanted.
const noEdition = 0

func (p *pages) editionOf(f Field) uint64 {
	if f>>32 == countersTable {
		return p.editions[countersHead]
	}
	return p.editions[membersHead]
}

// takeWanted returns the wanted list, which lasts until the next get, and starts another.
func (p *pages) takeWanted() []Field {
	wanted := p.wanted
	p.wanted, p.round = wanted[:0], p.round+1
	return wanted
}

func newPages(seed uint64) *pages { return &pages{seed: seed, round: 1, held: map[Field]*page{}} }

// size is about the memory that the pages take.
func (p *pages) size() int { return len(p.held) * (pageTarget + pageOverhead) }

// forget lets go of all pages. None may be dirty.
func (p *pages) forget() {
	clear(p.held)
	p.wanted = p.wanted[:0]
}

func (p *pages) slotFor(f Field) *page {
	pg := p.held[f]
	if pg == nil {
		if len(p.spare) == 0 {
			p.spare = make([]page, 32)
		}
		pg, p.spare = &p.spare[0], p.spare[1:]
		pg.field, pg.missing = f, true
		p.held[f] = pg
	}
	return pg
}

// get returns nil for a page that is not held.
func (p *pages) get(f Field) *page { return p.use(p.slotFor(f)) }

// getAsked gets the pages that were asked for, and brings them into the
// processor's cache. Each short loop has many misses in flight at once, where
// a get for each page would wait for them one by one.
func (p *pages) getAsked() {
	var slots [64]*page
	for fields := range slices.Chunk(p.asked, len(slots)) {
		for i, f := range fields {
			slots[i] = p.slotFor(f)
		}
		for _, pg := range slots[:len(fields)] {
			p.use(pg)
		}
		for _, pg := range slots[:len(fields)] {
			for at := 0; at < len(pg.data); at += cacheLine {
				p.touched += pg.data[at]
			}
		}
	}
	p.asked = p.asked[:0]
}

// use puts a page on the wanted list if need be, and returns nil if it is not held.
func (p *pages) use(pg *page) *page {
	if f := pg.field; (pg.missing || pg.edition != p.editionOf(f)) && pg.round != p.round {
		pg.round, p.wanted = p.round, append(p.wanted, f)
	}
	if pg.missing {
		return nil
	}
	return pg
}

// hold takes a page as it is stored, and reports whether it is sound. One that
// is not is held for what can be read of it.
func (p *pages) hold(f Field, stored string) bool {
	body, sound := unseal(stored, f)
	if !sound && !wellFormed(bytesOf(body)) {
		body = ""
	}
	*p.slotFor(f) = page{field: f, data: bytesOf(body), edition: p.editionOf(f)}
	return sound
}

// holdAll returns errDamaged, having held them all, if any is not sound.
func (p *pages) holdAll(fields []Field, stored []string) (err error) {
	for i, f := range fields {
		if !p.hold(f, stored[i]) {
			err = pageError(f)
		}
	}
	return err
}

func pageError(f Field) error {
	return fmt.Errorf("page %d of table %d is missing or %w", uint32(f), f>>32, errDamaged)
}

// edit must come before a change to the page's data.
func (p *pages) edit(pg *page) {
	if !pg.owned {
		pg.data, pg.owned = append(make([]byte, 0, len(pg.data)+64), pg.data...), true
	}
	if !pg.dirty {
		pg.dirty, p.dirty = true, append(p.dirty, pg)
	}
}

func (p *pages) create(f Field) *page {
	pg := p.slotFor(f)
	pg.data, pg.missing, pg.dropped, pg.owned = nil, false, false, true
	p.edit(pg)
	return pg
}

func (p *pages) drop(f Field) { p.create(f).dropped = true }

// takeChange returns up to limit of the writes that bring the store up to date.
// They last until the next call.
func (p *pages) takeChange(limit int) Change {
	taken := p.dirty[max(0, len(p.dirty)-limit):]
	p.dirty = p.dirty[:len(p.dirty)-len(taken)]
	size := 0
	for _, pg := range taken {
		size += len(pg.data) + checksumSize
	}
	p.sealed = slices.Grow(p.sealed[:0], size)
	c, buffer := Change{Put: make([]Page, 0, len(taken)+1)}, p.sealed
	for _, pg := range taken {
		if pg.dirty = false; pg.dropped {
			c.Drop = append(c.Drop, pg.field)
			delete(p.held, pg.field)
			continue
		}
		from := len(buffer)
		buffer = seal(append(buffer, pg.data...), from, pg.field)
		c.Put = append(c.Put, Page{pg.field, buffer[from:len(buffer):len(buffer)]})
	}
	return c
}

// touchAll makes every page dirty, in order, for a store that has none of them.
func (p *pages) touchAll() {
	p.dirty = p.dirty[:0]
	for _, f := range slices.Sorted(maps.Keys(p.held)) {
		if pg := p.held[f]; pg.dropped {
			delete(p.held, f)
		} else {
			pg.dirty, p.dirty = true, append(p.dirty, pg)
		}
	}
}
