-- Tells a worker's router how far its agents have got, and lends it those that no other router has.
-- The loan only saves work. What keeps routing exact is the version that route.lua checks.
-- mode: settle
-- request: router, lease (0 gives the loans back), nonce, and
--   agents: { name, readers: { type, skips_backlog, aliases } }
-- answer: now, head, agents: { owned, version, positions, first_seen, behind, deadline, queued }
--   `queued` counts the agent's runs that are due, and not those that wait to retry

local headers = require('headers')
local lanes = require('lanes')
local readers = require('board/readers')
local streams = require('board/streams')

local function progress_of(agent)
  local state = key('board_router', agent.name)
  -- Random, not counted, so that it cannot come round again when Redis comes back empty.
  redis.call('HSETNX', state, 'version', request.nonce)
  local version, owner, lent_until, deadline =
    unpack(redis.call('HMGET', state, 'version', 'owner', 'lent_until', 'deadline'))
  local left = tonumber(lent_until or 0) - now
  -- Far more than a lease is left of a loan that was made before the clock stepped back.
  local owned = owner == request.router or left <= 0 or (request.lease > 0 and left > 2 * request.lease)
  if owned then
    redis.call('HSET', state, 'owner', request.router, 'lent_until', now + request.lease)
  end

  local positions, first_seen, behind = {}, {}, false
  for _, reader in ipairs(agent.readers) do
    local name = reader.type
    first_seen[name] = readers.enrol(agent.name, name, reader.skips_backlog, reader.aliases)
    positions[name] = redis.call('HGET', key('board_positions', name), agent.name) or '0-0'
    local last = redis.call('HGET', key('board_last'), name) or '0-0'
    behind = behind or streams.is_after(last, positions[name])
  end
  return {
    owned = owned,
    version = version,
    positions = positions,
    first_seen = first_seen,
    behind = behind,
    deadline = tonumber(deadline or ''),
    queued = redis.call('ZCOUNT', lanes.key(lanes.name(headers.new({ task = agent.name }))), '-inf', now),
  }
end

local agents = {}
for i, agent in ipairs(request.agents) do agents[i] = progress_of(agent) end
return { now = now, head = streams.head(), agents = agents }
