-- Each election starts a new term, and the leader's writes name theirs.

local leadership = {}

function leadership.current()
  local holder, term, expires_at, renewed_at =
    unpack(redis.call('HMGET', key('leader'), 'holder', 'term', 'expires_at', 'renewed_at'))
  -- Before the clock stepped back. A leader that is alive renews at once, and so keeps its term.
  local is_from_the_future = tonumber(renewed_at or 0) > now + 1000
  return {
    holder = holder or nil,
    term = tonumber(term or 0),
    live = holder ~= false and tonumber(expires_at) > now and not is_from_the_future,
    expires_at = tonumber(expires_at or 0),
  }
end

function leadership.is_held_by(holder, term)
  local leader = leadership.current()
  return leader.live and leader.holder == holder and leader.term == term
end

-- Every scheduler that is alive, leading or not: { name, version, abilities, expires_at }.
function leadership.schedulers()
  local stored, alive, gone = redis.call('HGETALL', key('schedulers')), {}, {}
  for i = 1, #stored, 2 do
    local scheduler = decode(stored[i + 1]) or {}
    scheduler.name = stored[i]
    table.insert((tonumber(scheduler.expires_at) or 0) > now and alive or gone, scheduler)
  end
  return alive, gone
end

return leadership
