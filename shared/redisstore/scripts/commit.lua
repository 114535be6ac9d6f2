-- Changes the live state if its head has not moved, and removes inbox entries.
--
-- KEYS: none, state, inbox, meta, nudge, aside, then a key for each reply
-- ARGV: the head's field, its old value, 1 to nudge, 1 to set the state aside
--       until return.lua, ticket, bytes of the done entries, their number,
--       their ids, a change, replies
-- Returns nothing, or 'conflict'.

local state, inbox, meta = KEYS[2], KEYS[3], KEYS[4]
local FIRST_ID = 8
local done = tonumber(ARGV[7])

--- Whether the done entries are still the first pending ones.
---@return boolean
local function still_first()
  local pending = redis.pcall('XPENDING', inbox, GROUP) -- count, first id, ...
  return pending and not pending.err and pending[1] >= done and pending[2] == ARGV[FIRST_ID]
end

if type_of(state) ~= 'hash' or redis.call('HGET', state, ARGV[1]) ~= ARGV[2] then
  return { 'conflict' }
end
-- A wiped or rolled-back stream uses its ids again. An entry under a reused id
-- is pending only after another Take, and that has replaced the ticket.
local remove = done > 0 and field_of(meta, 'ticket') == ARGV[5] and still_first()

allow_when_full()
write_replies(7, apply_change(state, FIRST_ID + done))
if remove then
  in_chunks(FIRST_ID, done, function(first, last)
    redis.call('XACK', inbox, GROUP, unpack(ARGV, first, last))
  end)
  -- XDEL of them all would search for each from the start of its node.
  local last_id = ARGV[FIRST_ID + done - 1]
  redis.call('XTRIM', inbox, 'MINID', last_id)
  redis.call('XDEL', inbox, last_id)
  uncount(inbox, meta, ARGV[6])
end
if ARGV[3] == '1' then
  nudge(KEYS[5])
end
if ARGV[4] == '1' then
  redis.call('HSET', state, IS_STATE, 1)
  redis.call('RENAME', state, KEYS[6])
end
return {}
