-- Ends a transaction in which commit.lua may have set the state aside. If it has
-- not, that key holds only the pages of a commit that was turned down.
--
-- KEYS: state, aside
-- Returns nothing.

local state, aside = KEYS[1], KEYS[2]

if redis.call('HDEL', aside, IS_STATE) == 1 then
  redis.call('RENAME', aside, state)
else
  redis.call('UNLINK', aside)
end
return {}
