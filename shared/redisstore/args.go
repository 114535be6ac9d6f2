package redisstore

import (
	"strings"

	"recount/shared/engine"
)

// A namer makes the arguments for many field names from two allocations.
// go-redis takes a *string, which unlike a string fits into an interface.
type namer struct {
	text  strings.Builder
	names []string
}

func (n *namer) grow(fields int) {
	n.text.Grow(6 * fields)
	n.names = make([]string, 0, fields)
}

func (n *namer) name(f engine.Field) *string {
	var buf [16]byte
	start := n.text.Len()
	n.text.Write(appendField(buf[:0], f))
	n.names = append(n.names, n.text.String()[start:])
	return &n.names[len(n.names)-1]
}

// appendChange appends what apply_change in scripts/common.lua reads.
func appendChange(args []any, c engine.Change) []any {
	return appendFields(appendPages(append(args, 2*len(c.Put), len(c.Drop)), c.Put), c.Drop)
}

func appendPages(args []any, pages []engine.Page) []any {
	var n namer
	n.grow(len(pages))
	for _, p := range pages {
		args = append(args, n.name(p.Field), p.Data)
	}
	return args
}

func appendFields(args []any, fields []engine.Field) []any {
	var n namer
	n.grow(len(fields))
	for _, f := range fields {
		args = append(args, n.name(f))
	}
	return args
}

func changeArgs(c engine.Change) int { return 2 + 2*len(c.Put) + len(c.Drop) }

// appendReplies appends what write_replies in scripts/common.lua reads.
func appendReplies(keys []string, args []any, k *shardKeys, replies []engine.Reply) ([]string, []any) {
	args = append(args, engine.ReplyLifetime.Milliseconds())
	for _, r := range replies {
		keys = append(keys, k.reply(r.Attempt))
		args = append(args, r.Data)
	}
	return keys, args
}
