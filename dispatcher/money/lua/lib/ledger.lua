-- The token ledger: for each schedule, or task without one, a sorted set of entries by the time of
-- their last change. An entry sums one minute of one category, model and currency, so the ledger's
-- size follows time and not traffic.
--
-- An attempt sends statements of all that it has used so far: while it runs, with its steps, and
-- as it ends. The last one is remembered and only the difference is counted, so they can be
-- repeated, lost or overtaken.

local ledger = {}

local MINUTE = 60000
local WAKES, CALLS, UNKNOWN, INPUT, OUTPUT, ONE_HOUR, COST = 1, 3, 4, 5, 8, 9, 10 -- places in `counts`

-- Release 0.1 reads [minute, category, model, eight counts], knows four categories, and makes no
-- use of the minute. So all that is newer stands in the minute's place, as JSON text.
local function encode(minute, category, tally, counts)
  local head = cjson.encode({ minute, category, tally.currency, counts[ONE_HOUR], counts[COST] })
  local known_as = category == 'keep-warm' and 'idle-backoff' or category
  return cjson.encode({ head, known_as, tally.model, unpack(counts, 1, ONE_HOUR - 1) })
end

-- Removes the entry that `tally` belongs to, and returns its counts and its time.
local function take(entries, minute, category, tally)
  local found = redis.call('ZRANGE', entries, minute, minute + MINUTE - 1, 'BYSCORE', 'WITHSCORES')
  for i = 1, #found, 2 do
    local entry = decode(found[i]) or {}
    local head = entry[3] == tally.model and decode(entry[1])
    if head and head[2] == category and head[3] == tally.currency then
      local counts = { unpack(entry, 4) }
      counts[ONE_HOUR], counts[COST] = head[4], head[5]
      redis.call('ZREM', entries, found[i])
      return counts, tonumber(found[i + 1])
    end
  end
  return {}, 0
end

local function add(entries, category, tally, sign)
  local minute = tally.at - tally.at % MINUTE
  local counts, at = take(entries, minute, category, tally)
  for i, count in ipairs(tally.counts) do counts[i] = math.max((counts[i] or 0) + sign * count, 0) end
  if counts[WAKES] + counts[CALLS] > 0 then
    redis.call('ZADD', entries, math.max(at, tally.at), encode(minute, category, tally, counts))
  end
end

local function is_unchanged(old, new)
  return old and old.counts[CALLS] == new.counts[CALLS] and old.counts[WAKES] == new.counts[WAKES]
end

local function charge_budgets(statement, last)
  local charge, unpriced_model = { tokens = 0, money = 0, unknown = 0, unpriced = 0 }, nil
  for i, tally in ipairs(statement.tallies) do
    local old = last.tallies[i] and last.tallies[i].counts or {}
    local function new(place) return tally.counts[place] - (old[place] or 0) end
    for place = INPUT, OUTPUT do charge.tokens = charge.tokens + new(place) end
    charge.money, charge.unknown = charge.money + new(COST), charge.unknown + new(UNKNOWN)
    if tally.currency == '' and new(CALLS) > new(UNKNOWN) then
      charge.unpriced, unpriced_model = charge.unpriced + new(CALLS) - new(UNKNOWN), tally.model
    end
  end
  require('money/budgets').charge(statement.budgets, charge, unpriced_model)
end

-- A statement has attempt, payer, category, calls (how many), keep_for, retention, perhaps final
-- and budgets, and tallies: { model, at, currency, counts }, each in the place that it had in the last.
function ledger.record(statement)
  local memory = key('metered', statement.attempt)
  local last = decode(redis.call('GET', memory)) or { calls = -1, tallies = {} }
  if last.final or (statement.calls <= last.calls and not statement.final) then return end

  local entries, payers = key('ledger', statement.payer), key('ledger')
  for i, tally in ipairs(statement.tallies) do
    local old = last.tallies[i]
    if last.category ~= statement.category or not is_unchanged(old, tally) then
      if old then add(entries, last.category, old, -1) end
      add(entries, statement.category, tally, 1)
    end
  end
  if statement.budgets and statement.calls > math.max(last.calls, 0) then charge_budgets(statement, last) end
  if statement.calls > 0 then
    local kept = statement.final and { final = true } or statement
    redis.call('SET', memory, cjson.encode(kept), 'PX', statement.keep_for)
  end
  redis.call('ZADD', payers, now, statement.payer)
  -- Writing trims a ledger that is in use, and expiry removes one that no longer is.
  for _, name in ipairs({ entries, payers }) do
    redis.call('ZREMRANGEBYSCORE', name, '-inf', now - statement.retention)
    redis.call('PEXPIRE', name, statement.retention)
  end
end

function ledger.commit(packed, picked)
  for _, n in ipairs(picked) do ledger.record(packed.items[n]) end
end

return ledger
