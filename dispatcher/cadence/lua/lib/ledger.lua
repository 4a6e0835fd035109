-- The token ledger: for each schedule, or task without one, a sorted set of entries by the time of
-- their last change. An entry sums one minute of one category and model, so the ledger's size
-- follows time and not traffic. As JSON it is [minute, category, model, counts…].

local ledger = {}

local MINUTE = 60000
local NAME_FIELDS = 3

local function add(entries, category, model, counts)
  local minute = now - now % MINUTE
  for _, stored in ipairs(redis.call('ZRANGE', entries, minute, '+inf', 'BYSCORE')) do
    local entry = decode(stored) or {}
    if entry[1] == minute and entry[2] == category and entry[3] == model then
      for i = 1, #counts do counts[i] = counts[i] + entry[NAME_FIELDS + i] end
      redis.call('ZREM', entries, stored)
    end
  end
  redis.call('ZADD', entries, now, cjson.encode({ minute, category, model, unpack(counts) }))
end

-- `usage` has payer, category, retention, and tallies: { model, counts }.
local function record(usage)
  local entries, payers = key('ledger', usage.payer), key('ledger')
  for _, tally in ipairs(usage.tallies) do add(entries, usage.category, tally.model, tally.counts) end
  redis.call('ZADD', payers, now, usage.payer)
  -- Writing trims a ledger that is in use, and expiry removes one that no longer is.
  for _, name in ipairs({ entries, payers }) do
    redis.call('ZREMRANGEBYSCORE', name, '-inf', now - usage.retention)
    redis.call('PEXPIRE', name, usage.retention)
  end
end

function ledger.commit(packed, picked)
  for _, n in ipairs(picked) do record(packed.items[n]) end
end

return ledger
