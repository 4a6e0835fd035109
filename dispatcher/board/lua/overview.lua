-- The size of each type, how far behind its consumers are, and the declared agents.
-- mode: read
-- answer: now, types: { name, count, published, last, retention, consumers: { agent, unread, oldest } },
--   waiting (by agent, how many artifacts are in half-filled batches and joins)
-- attached: each declared agent's summary

local readers = require('board/readers')

local names, types, waiting = {}, {}, {}
for _, source in ipairs({ 'board_published', 'board_retention' }) do
  for _, name in ipairs(redis.call('HKEYS', key(source))) do names[name] = true end
end

for name in pairs(names) do
  local published = tonumber(redis.call('HGET', key('board_published'), name) or 0)
  local consumers = {}
  for agent, position in pairs(readers.positions(name)) do
    local oldest = redis.call('XRANGE', key('board', name), '(' .. position, '+', 'COUNT', 1)[1]
    consumers[#consumers + 1] = {
      agent = agent,
      unread = oldest and published - oldest[2][2] + 1 or 0,
      oldest = oldest and oldest[1],
    }
    waiting[agent] = redis.call('HLEN', key('board_held', agent))
  end
  types[#types + 1] = {
    name = name,
    count = redis.call('XLEN', key('board', name)),
    published = published,
    last = redis.call('HGET', key('board_last'), name) or nil,
    retention = decode(redis.call('HGET', key('board_retention'), name)),
    consumers = consumers,
  }
end

for _, summary in ipairs(redis.call('HVALS', key('board_agents'))) do attach(summary) end
return { now = now, types = types, waiting = waiting }
