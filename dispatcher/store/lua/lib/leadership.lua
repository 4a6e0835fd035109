-- Each election starts a new term, and the leader's writes name theirs.

function leadership.current()
  local holder, term, expires_at =
    unpack(redis.call('HMGET', key('leader'), 'holder', 'term', 'expires_at'))
  return {
    holder = holder or nil,
    term = tonumber(term or 0),
    live = holder ~= false and tonumber(expires_at) > now,
    expires_at = tonumber(expires_at or 0),
  }
end

function leadership.is_held_by(holder, term)
  local leader = leadership.current()
  return leader.live and leader.holder == holder and leader.term == term
end
