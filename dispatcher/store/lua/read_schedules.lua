-- Describes the given schedules, or one page of all of them in the order of their ids.
-- mode: read
-- request: ids; or declared (true for all of those); or limit, with prefix, after (the last id of
--   the page before) and beyond (the first id not wanted)
-- answer: now, schedules: { id, broken, redact }
-- attached: each one's state, definition and arguments

local headers = require('headers')
local schedules = require('schedules')

local ids = request.ids
if request.declared then
  ids = redis.call('SMEMBERS', key('declared'))
elseif not ids then
  local from = request.after and '(' .. request.after or '[' .. (request.prefix or '')
  local beyond = request.beyond and '(' .. request.beyond or '+'
  ids = redis.call('ZRANGE', key('schedule_ids'), from, beyond, 'BYLEX', 'LIMIT', 0, request.limit)
end

local found = {}
for _, id in ipairs(ids) do
  if redis.call('ZSCORE', key('schedule_ids'), id) then
    local s = schedules.load(id)
    found[#found + 1] = {
      id = id,
      broken = redis.call('HGET', key('broken'), id) or nil,
      redact = s and headers.redacted(s.task, s.fields and s.fields.redact),
    }
    for _, name in ipairs({ 'schedules', 'definitions', 'schedule_args' }) do
      attach(redis.call('HGET', key(name), id))
    end
  end
end
return { now = now, schedules = found }
