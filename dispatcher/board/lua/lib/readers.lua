-- How far each agent has read in each type.
--
-- A timer agent's own schedule, which has its name, moves the agent's position. Any other schedule
-- of it has its own. That starts from the agent's *origin*: its position before this release first
-- moved it, which is where release 0.1 had got to for all of them.

local audit = require('audit')
local streams = require('board/streams')

local readers = {}

-- Names one agent's reading of one type.
function readers.name(agent, type_name)
  return agent .. '\t' .. type_name
end

-- The positions in a type, by agent, without those of agents that no longer consume it.
function readers.positions(type_name)
  local stored, positions = redis.call('HGETALL', key('board_positions', type_name)), {}
  for i = 1, #stored, 2 do
    if not redis.call('ZSCORE', key('board_retired'), readers.name(stored[i], type_name)) then
      positions[stored[i]] = stored[i + 1]
    end
  end
  return positions
end

local function has_its_own(agent, schedule)
  return schedule and schedule ~= agent
end

-- Also returns whether it is one that the schedule has stored.
function readers.position(agent, schedule, type_name)
  if has_its_own(agent, schedule) then
    local own = redis.call('HGET', key('schedule_positions', schedule), type_name)
    local found = own or redis.call('HGET', key('board_origins', type_name), agent)
    if found then return found, own and true end
  end
  return redis.call('HGET', key('board_positions', type_name), agent) or '0-0'
end

-- Gives an agent a position in a type if it has none: that of a former name, if there is one.
-- Returns the head at the time it got one.
function readers.enrol(agent, type_name, skips_backlog, aliases)
  local reader = readers.name(agent, type_name)
  -- A retired reader that some worker still runs must not be forgotten, and then start over.
  redis.call('ZADD', key('board_retired'), 'XX', now, reader)
  local first_seen = redis.call('HGET', key('board_first_seen'), reader)
  if first_seen then return first_seen end
  for _, alias in ipairs(aliases or {}) do
    for _, kept in ipairs({ key('board_positions', type_name), key('board_origins', type_name) }) do
      local position = redis.call('HGET', kept, alias)
      if position then redis.call('HSETNX', kept, agent, position) end
    end
    first_seen = first_seen or redis.call('HGET', key('board_first_seen'), readers.name(alias, type_name))
  end
  first_seen = first_seen or streams.head()
  redis.call('HSET', key('board_first_seen'), reader, first_seen)
  local is_new = redis.call(
    'HSETNX', key('board_positions', type_name), agent, skips_backlog and first_seen or '0-0') == 1
  local backlog = redis.call('XLEN', key('board', type_name))
  if is_new and not skips_backlog and backlog > 0 then
    audit.record('agent_backlog', {
      agent = agent,
      type = type_name,
      count = backlog,
      reason = 'it is new, and starts at the oldest of ' .. backlog .. ' retained artifacts',
    })
  end
  return first_seen
end

function readers.advance(agent, positions)
  for type_name, id in pairs(positions) do
    redis.call('HSET', key('board_positions', type_name), agent, id)
    readers.enrol(agent, type_name)
  end
end

-- Each report has `event`, and the fields of that audit event.
function readers.report(reports)
  for _, report in ipairs(reports or {}) do audit.record(report.event, report) end
end

local function commit(agent, schedule, positions)
  if not has_its_own(agent, schedule) then
    for type_name in pairs(positions) do
      redis.call('HSETNX', key('board_origins', type_name), agent, (readers.position(agent, nil, type_name)))
    end
    return readers.advance(agent, positions)
  end
  local s = require('schedules').load(schedule)
  if not s or s.inherited then return end -- the run belonged to a deleted schedule of this id
  for type_name, id in pairs(positions) do
    redis.call('HSET', key('schedule_positions', schedule), type_name, id)
  end
end

-- An item has agent, positions and perhaps schedule.
function readers.commit(packed, picked)
  for _, n in ipairs(picked) do
    local item = packed.items[n]
    commit(item.agent, item.schedule, item.positions)
  end
end

function readers.on_erase(s)
  redis.call('DEL', key('schedule_positions', s.id))
end

return readers
