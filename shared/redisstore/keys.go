package redisstore

import (
	"fmt"
	"math/bits"
	"strconv"

	"recount/shared/engine"
)

// shardKeys names one shard's keys. All begin with the namespace and share a
// hash tag, as in "shop:{shop:3:30}:inbox".
type shardKeys struct {
	prefix string
	inbox  string // stream of entries
	meta   string // hash: the inbox's bytes and the latest ticket
	state  string // hash of the live heads and pages
	aside  string // the state, within a commit's transaction
	hurry  string // list whose element wakes the writer
	nudge  string // the same for the fold
	notes  string // hash of figures
	none   string // never exists; see scripts/common.lua
}

// The field of a stream entry, and that of the meta hash which Add counts in.
const (
	entryField = "e"
	bytesField = "bytes"
)

func newShardKeys(namespace string, shard int) shardKeys {
	p := namespace + ":{" + hashTag(namespace, shard) + "}:"
	return shardKeys{p, p + "inbox", p + "meta", p + "state", p + "aside", p + "hurry", p + "nudge", p + "notes", p + "none"}
}

func (k *shardKeys) build(id string) string   { return k.prefix + "build:" + id }
func (k *shardKeys) lease(role string) string { return k.prefix + "lease:" + role }
func (k *shardKeys) reply(attempt uint64) string {
	return k.prefix + "reply:" + strconv.FormatUint(attempt, 16)
}

// hashTag returns the first of "namespace:shard:0", "namespace:shard:1", ...
// whose slot lies in the shard's 64th of the slots. Left to chance, one node of
// three would often get half of 16 shards. Reversing the shard's bits spaces
// any number of shards evenly. Changing this function moves every key.
func hashTag(namespace string, shard int) string {
	band := int(bits.Reverse8(uint8(shard)) >> 2)
	for n := 0; ; n++ {
		if tag := fmt.Sprintf("%s:%d:%d", namespace, shard, n); slot(tag)/(slots/64) == band {
			return tag
		}
	}
}

const slots = 16384

// slot is Redis Cluster's hash, CRC-16/XMODEM, which go-redis does not export.
func slot(tag string) int {
	var crc uint16
	for _, b := range []byte(tag) {
		crc ^= uint16(b) << 8
		for range 8 {
			crc = crc<<1 ^ (crc>>15)*0x1021
		}
	}
	return int(crc) % slots
}

// appendField appends a field's name in the state hash: its two halves in
// base 32, as in "2:1f".
func appendField(name []byte, f engine.Field) []byte {
	name = append(strconv.AppendUint(name, uint64(f>>32), 32), ':')
	return strconv.AppendUint(name, uint64(uint32(f)), 32)
}

func fieldName(f engine.Field) string { return string(appendField(nil, f)) }
