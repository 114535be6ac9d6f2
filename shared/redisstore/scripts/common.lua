-- Stands in front of every script. Redis does not roll back a script that
-- fails, so each one checks first and then makes only writes that cannot fail.

local GROUP = 'toggle'
local RANK_DIGITS = 20
local CHUNKS = 'chunks' -- a build's field; the name of a page always has a colon
local IS_STATE = 'state' -- a field of the state while it is set aside

--- A full Redis refuses a script's first write unless it frees memory, and lets
--- all later ones pass. KEYS[1] never exists. The allow-oom flag would do the
--- same, but miniredis rejects it.
local function allow_when_full()
  redis.call('DEL', KEYS[1])
end

---@param key string
---@return string
local function type_of(key)
  return redis.call('TYPE', key).ok
end

--- Deletes a key that has another type.
---@param key string
---@param wanted string
local function drop_unless(key, wanted)
  if type_of(key) ~= wanted then
    redis.call('UNLINK', key)
  end
end

--- Returns '' for a missing field or a key of the wrong type.
---@param key string
---@param field string
---@return string
local function field_of(key, field)
  return type_of(key) == 'hash' and redis.call('HGET', key, field) or ''
end

--- Calls fn with the count arguments from ARGV[at] on, a thousand at a time,
--- as unpack takes only a few thousand.
---@param at integer
---@param count integer
---@param fn fun(first: integer, last: integer)
local function in_chunks(at, count, fn)
  local last = at + count - 1
  for first = at, last, 1000 do
    fn(first, math.min(first + 999, last))
  end
end

--- From ARGV[at] on: the numbers of arguments to put and to drop, fields with
--- their values, fields to drop. Returns the index behind them.
---@param key string
---@param at integer
---@return integer
local function apply_change(key, at)
  local puts, drops = tonumber(ARGV[at]), tonumber(ARGV[at + 1])
  in_chunks(at + 2, puts, function(first, last)
    redis.call('HSET', key, unpack(ARGV, first, last))
  end)
  in_chunks(at + 2 + puts, drops, function(first, last)
    redis.call('HDEL', key, unpack(ARGV, first, last))
  end)
  return at + 2 + puts + drops
end

--- From ARGV[at] on: a lifetime in milliseconds, then a reply for each key from
--- KEYS[first_key] on. An earlier reply stands.
---@param first_key integer
---@param at integer
local function write_replies(first_key, at)
  for i = first_key, #KEYS do
    if type_of(KEYS[i]) ~= 'string' then
      redis.call('SET', KEYS[i], ARGV[at + 1 + i - first_key], 'PX', ARGV[at])
    end
  end
end

--- Leaves one element, so that one BLPOP uses up every nudge.
---@param key string
local function nudge(key)
  redis.call('UNLINK', key)
  redis.call('RPUSH', key, '1')
end

--- Takes bytes off the inbox's count. Add counts in a command of its own, so the
--- count can drift: it is dropped when it is garbled, negative or of an empty inbox.
---@param inbox string
---@param meta string a hash
---@param bytes string
local function uncount(inbox, meta, bytes)
  local left = redis.pcall('HINCRBY', meta, 'bytes', bytes == '0' and bytes or '-' .. bytes)
  if type(left) ~= 'number' or left < 0 or redis.call('XLEN', inbox) == 0 then
    redis.call('HDEL', meta, 'bytes')
  end
end

