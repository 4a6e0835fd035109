-- Gives a claim the runs that it has taken out of a lane, by setting their dispatch keys.

local headers = require('headers')
local pools = require('pools')

local assigning = {}

local MAX_BYTES = 8 * 1024 * 1024 -- of arguments, unless the first run alone has more

-- The first of `ids`, as many as the claim has bytes left for.
function assigning.fitting(claim, ids)
  if not claim.must_measure then return ids end
  for i, id in ipairs(ids) do
    local before = claim.bytes
    claim.bytes = before + redis.call('HSTRLEN', key('args'), id)
    if claim.bytes > MAX_BYTES and before > 0 then
      claim.is_heavy = true
      return { unpack(ids, 1, i - 1) }
    end
  end
  return ids
end

-- `partitions` has each run's, if the lane is keyed.
function assigning.assign(claim, lane, ids, partitions)
  local rule, dispatch, token = lane.rule, key('dispatch', ''), claim.token
  local has_rules = pools.is_limited(rule) or rule.at_most_once or rule.budget or rule.expires
  local call, is_hooked = redis.call, headers.is_hooked
  local taken, taken_headers, count = claim.ids, claim.headers, #claim.ids
  local stored = call('HMGET', key('runs'), unpack(ids))
  for i = 1, #ids do
    local id, header = ids[i], stored[i]
    if not header then
      require('endings').vanished(id)
    -- With GET it answers with the holder or with nothing. An OK would cost Lua a table.
    elseif call('SET', dispatch .. id, token, 'NX', 'GET') then
      require('audit').record('duplicate_refused', { run_id = id, reason = 'its dispatch key is held' })
    else
      if has_rules or is_hooked(header) then
        header = require('admission').admit_stored(id, header, lane, rule.keyed and partitions[id] or nil)
      end
      if header then
        count = count + 1
        taken[count], taken_headers[count] = id, header
      else
        call('DEL', dispatch .. id)
      end
    end
  end
end

return assigning
