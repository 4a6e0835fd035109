-- Keeps a schedule's last model call, from whichever run or attempt, in its `pace`.

local schedules = require('schedules')

local cache = {}

-- An item has schedule, at (the start of the call) and cached.
function cache.commit(packed, picked)
  for _, n in ipairs(picked) do
    local call = packed.items[n]
    local s = schedules.load(call.schedule)
    if s and not s.inherited then
      s.pace = s.pace or {}
      -- A time ahead of the clock is from before it stepped back.
      if call.at >= (s.pace.called_at or 0) or s.pace.called_at > now then
        s.pace.called_at, s.pace.cached = call.at, call.cached or nil
        schedules.save(s)
      end
    end
  end
end

return cache
