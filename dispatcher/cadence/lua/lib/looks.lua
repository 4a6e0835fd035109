-- What a look does to its schedule. See watching.lua.

local audit = require('audit')
local runs = require('runs')
local schedules = require('schedules')
local states = require('states')

local looks = {}

-- The worker compares the results, since they are opaque here.
function looks.admit(id, run)
  run.watched = redis.call('HGET', key('watched'), run.watching) or nil
  -- Release 0.1 has cancelled it, and could not put the next in its place.
  local s = states.has_ended(id) and schedules.load(run.watching)
  if s then schedules.save(s) end
end

local function forget(id, status)
  if redis.call('ZREM', key('ended', status), id) == 1 then runs.erase({ id }) end
end

local function is_power_of_two(n)
  while n % 2 == 0 do n = n / 2 end
  return n == 1
end

-- A watch can fail for days. Of such a stretch, the first and the latest run stay on record, and
-- the audit hears ever more seldom, so that neither pushes other things out.
local function note_failure(s, id, reason)
  local look = s.look
  if look.failed_run and look.failures > 1 then forget(look.failed_run, 'failed') end
  look.failures, look.failed_run, look.error = (look.failures or 0) + 1, id, reason
  if is_power_of_two(look.failures) then
    audit.record('watch_failed',
      { task = s.watch.task, run_id = id, reason = reason, in_a_row = look.failures }, s)
  end
end

-- `change` is { result, reason }, if the result is new.
local function note_success(s, change)
  local look = s.look
  if look.failures then audit.record('watch_recovered', { task = s.watch.task }, s) end
  look.looked_at, look.failures, look.failed_run, look.error = now, nil, nil, nil
  if not change then return end
  redis.call('HSET', key('watched'), s.id, change.result)
  look.changed_at = now
  schedules.add_wake(s, { reason = change.reason, watch = true })
  audit.record('woken', { reason = change.reason, watch = true }, s)
end

-- The worker's notes are `change`, or `unusable` with the reason.
function looks.finish(id, run, ending)
  local s, notes = schedules.load(run.watching), ending.notes
  run.watched = nil
  -- It was withdrawn while it ran, or has been retried by hand.
  if not (s and s.look and s.look.run == id) then return end

  if ending.status == 'succeeded' then
    forget(id, 'succeeded')
    if notes.unusable then note_failure(s, id, notes.unusable) else note_success(s, notes.change) end
  elseif ending.status ~= 'cancelled' then
    note_failure(s, id, (decode(ending.report) or {}).error or ending.status)
  end
  local due = s.look.due + s.watch.every
  s.look.run, s.look.due, s.awaits_look = nil, due > now and due or now + s.watch.every, nil
  schedules.save(s)
end

return looks
