-- A schedule's watch. While the schedule is active it has one look waiting or running: an ordinary
-- run of the watch's task, with `watching` in its header. looks.lua has what follows from a look.
--
-- `s.watch` is the definition: { task, every, brief }. `s.look` is the state. The last result is in
-- the `watched` hash, as text.

local audit = require('audit')
local headers = require('headers')
local lanes = require('lanes')
local runs = require('runs')
local schedules = require('schedules')
local states = require('states')

local watching = {}

local WAKES_KEPT = 100
local FIRST_LOOK_PATIENCE = 30 * 1000
local OVERDUE = 5 * 60 * 1000
local LONGEST_BACKOFF = 3600 * 1000

-- A look that has started goes on to its end, which then counts for nothing.
local function withdraw(look)
  local run = look.run and headers.load(look.run)
  if run and lanes.remove(run, look.run) then runs.erase({ look.run }) end
  look.run, look.due = nil, nil
end

local function arm(s, look)
  look.due = math.max(look.due or now, s.not_before)
  local id = s.id .. '@watch+' .. look.due
  while runs.exists(id) do id = id .. '+' end
  local fields = s.fields or {}
  local run = headers.new({
    task = s.watch.task, at = look.due, fire_time = look.due, watching = s.id, needs = 'watches',
    brief = s.watch.brief, meta = cjson.encode({ origin = s.id }),
    shapes = fields.shapes, redact = headers.redacted(s.task, fields.redact),
  })
  runs.store(run, { id }, { redis.call('HGET', key('schedule_args'), s.id) or '{}' })
  lanes.add(run, { id }, look.due)
  look.run = id
end

function watching.on_save(s)
  local look = s.look or {}
  if not schedules.is_active(s) then
    withdraw(look)
  elseif not look.run or not runs.exists(look.run) or states.has_ended(look.run) then
    arm(s, look)
  end
  s.look = next(look) and look or nil
  if look.failures and look.run then
    redis.call('ZADD', key('failing_watches'), 'NX', now, s.id)
  else
    redis.call('ZREM', key('failing_watches'), s.id)
  end
end

function watching.on_erase(s)
  redis.call('HDEL', key('watched'), s.id)
  redis.call('ZREM', key('failing_watches'), s.id)
end

function watching.on_edit(s, spec)
  if s.look then withdraw(s.look) end
  if (s.watch and s.watch.task) == (spec.watch and spec.watch.task) then return end
  -- So that the first run has a result to read, and is not followed by a second for the first look.
  s.look = nil
  s.awaits_look = spec.watch and math.max(now, s.registered_at + spec.after) + FIRST_LOOK_PATIENCE
  watching.on_erase(s)
end

function watching.on_start(s, run)
  run.watched = run.watched or redis.call('HGET', key('watched'), s.id) or nil
  -- A loop whose watch does not work goes back to polling.
  local look = s.look or {}
  run.has_watch = look.looked_at and not look.failures and (look.due or now) > now - OVERDUE or nil
end

-- A change is answered only by a run that succeeds. The next look would see nothing new.
function watching.on_finish(s, run, ending)
  local look, changes = s.look or {}, {}
  for _, wake in ipairs(run.wakes or {}) do changes[#changes + 1] = wake.watch and wake or nil end
  if ending.status == 'succeeded' then look.unanswered = nil end
  if not changes[1] or (ending.status ~= 'failed' and ending.status ~= 'lost') then return end

  local delay = math.min(s.watch.every * 2 ^ math.min(look.unanswered or 0, 32), LONGEST_BACKOFF)
  s.look, look.unanswered = look, (look.unanswered or 0) + 1
  for _, wake in ipairs(s.wakes or {}) do changes[#changes + 1] = wake end
  s.wakes = { unpack(changes, math.max(1, #changes - WAKES_KEPT + 1)) }
  s.wake_at = s.wake_at or now + delay
  audit.record('change_unanswered', {
    delay_seconds = (math.max(s.wake_at, now) - now) / 1000,
    reason = 'the run that a change had woken ended as ' .. ending.status .. ', so it is woken again',
  }, s)
end

return watching
