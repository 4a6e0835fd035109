-- Wakes that are booked for later: a sorted set by time for each schedule, whose state has the
-- first of those times as `remind_at`.

local reminders = {}

reminders.MOST = 100

local function note_first(s)
  s.remind_at = tonumber(redis.call('ZRANGE', key('reminders', s.id), 0, 0, 'WITHSCORES')[2] or '')
end

-- Returns false if the schedule has as many as it may.
function reminders.add(s, at, reason)
  if redis.call('ZCARD', key('reminders', s.id)) >= reminders.MOST then return false end
  -- The number keeps equal reminders apart, and in the order of their booking.
  s.reminders_booked = (s.reminders_booked or 0) + 1
  redis.call('ZADD', key('reminders', s.id), at, string.format('%012d', s.reminders_booked) .. reason)
  note_first(s)
  return true
end

-- As wakes, oldest first.
function reminders.list(s, up_to)
  local found = {}
  local stored = redis.call('ZRANGE', key('reminders', s.id), '-inf', up_to, 'BYSCORE', 'WITHSCORES')
  for i = 1, #stored, 2 do
    found[#found + 1] = { reason = string.sub(stored[i], 13), at = tonumber(stored[i + 1]) }
  end
  return found
end

-- Makes wakes of those that are due. They come on top of the limit on wakes, so none is pushed out.
function reminders.take(s, up_to)
  if not s.remind_at or s.remind_at > up_to then return end
  s.wakes = s.wakes or {}
  for _, reminder in ipairs(reminders.list(s, up_to)) do
    local place = #s.wakes + 1
    while place > 1 and s.wakes[place - 1].at > reminder.at do place = place - 1 end
    table.insert(s.wakes, place, reminder)
  end
  s.wakes = s.wakes[1] and s.wakes or nil
  redis.call('ZREMRANGEBYSCORE', key('reminders', s.id), '-inf', up_to)
  note_first(s)
end

return reminders
