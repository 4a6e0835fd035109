-- Stores an app's agents and retention, in place of the last app's.
-- mode: settle
-- request:
--   agents     each with name and summary
--   reading    agents and their wakers, each with name and readers: { type, skips_backlog, aliases }
--   retention  by type, { age, count }
--   restoring  true to store them only if none are stored, as after Redis came back empty

local readers = require('board/readers')

if request.restoring and redis.call('HEXISTS', key('meta'), 'board_declared') == 1 then return {} end
redis.call('HSET', key('meta'), 'board_declared', now)
redis.call('DEL', key('board_agents'), key('board_retention'))

for type_name, retention in pairs(request.retention) do
  redis.call('HSET', key('board_retention'), type_name, cjson.encode(retention))
end

for _, agent in ipairs(request.agents) do
  redis.call('HSET', key('board_agents'), agent.name, agent.summary)
end

local declared = {}
for _, agent in ipairs(request.reading) do
  for _, reader in ipairs(agent.readers) do
    readers.enrol(agent.name, reader.type, reader.skips_backlog, reader.aliases)
    declared[readers.name(agent.name, reader.type)] = true
  end
end

-- A reader that is gone keeps its position for a while, so that a rollback goes on from there.
for _, reader in ipairs(redis.call('HKEYS', key('board_first_seen'))) do
  if declared[reader] then
    redis.call('ZREM', key('board_retired'), reader)
  else
    redis.call('ZADD', key('board_retired'), 'NX', now, reader)
  end
end
