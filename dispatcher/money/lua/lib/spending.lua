-- What has been spent under each budget. A budget's owner is "task:NAME" or "schedule:ID".
--
-- Its record has an entry for each minute with a charge, scored by the last of those. An entry has
-- running totals from before and after it, so a window of any length is the difference of two.

local spending = {}

local MINUTE, NANO = 60000, 1e9

-- Returns { owner, unit, limit, per }, or nothing if the owner has no budget.
function spending.budget(owner)
  local budget = decode(redis.call('HGET', key('budgets'), owner))
  if budget then budget.owner = owner end
  return budget
end

local function entry_at(record, rank)
  local stored, at = unpack(redis.call('ZRANGE', record, rank, rank, 'WITHSCORES'))
  return decode(stored), tonumber(at)
end

-- `charge` has tokens, money (in billionths), unknown (calls) and unpriced (calls).
function spending.add(budget, charge)
  local record = key('spending', budget.owner)
  local last, at = entry_at(record, -1)
  local totals = last and last.after or {}
  local entry = { before = totals, after = {} }
  if last and at >= now - now % MINUTE then
    entry.before = last.before
    redis.call('ZREMRANGEBYRANK', record, -1, -1)
  end
  for name, amount in pairs(charge) do entry.after[name] = (totals[name] or 0) + amount end
  -- Never before the last entry, even if the clock has stepped back.
  redis.call('ZADD', record, math.max(now, at or 0), cjson.encode(entry))
  redis.call('ZREMRANGEBYSCORE', record, '-inf', now - budget.per)
  redis.call('PEXPIRE', record, budget.per + MINUTE)
end

-- When enough will have left the window for `total` less what has left to be under the limit.
local function frees_at(budget, record, first, total, limit)
  local low, high = first, redis.call('ZCARD', record) - 1
  while low < high do
    local middle = math.floor((low + high) / 2)
    local left = total - entry_at(record, middle).after[budget.unit]
    if left < limit then high = middle else low = middle + 1 end
  end
  return select(2, entry_at(record, low)) + budget.per
end

-- Returns { used, uncounted (calls), and spent_until if it is spent }, for the window up to now.
function spending.balance(budget)
  local record, unit = key('spending', budget.owner), budget.unit
  local first = redis.call('ZCOUNT', record, '-inf', now - budget.per)
  local oldest = entry_at(record, first)
  if not oldest then return { used = 0, uncounted = 0 } end
  local totals = entry_at(record, -1).after
  local function within(name) return totals[name] - (oldest.before[name] or 0) end

  local scale = unit == 'money' and NANO or 1
  local limit = math.max(math.floor(budget.limit * scale + 0.5), 1)
  return {
    used = within(unit) / scale,
    uncounted = within('unknown') + (unit == 'money' and within('unpriced') or 0),
    spent_until = within(unit) >= limit and frees_at(budget, record, first, totals[unit], limit) or nil,
  }
end

return spending
