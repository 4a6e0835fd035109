-- Describes the given schedules, or one page of all of them in the order of their ids.
-- mode: read
-- request: ids; or limit, with prefix, after (the last id of the page before) and beyond (the first
--   id not wanted); in_full
-- answer: now, schedules: { id, broken, wait_reason, redact, reminders, and in_full backfill and
--   history_from }, unread (the ids that did not fit its budget of bytes)
-- attached: each one's state, definition and arguments

local headers = require('headers')
local hooks = require('hooks')
local schedules = require('schedules')

local PAGE_BYTES = 4 * 1024 * 1024

-- Every schedule's audit begins with its creation.
local function history_from(id)
  local oldest = redis.call('XRANGE', key('audit', id), '-', '+', 'COUNT', 1)[1]
  local event = oldest and decode(oldest[2][2])
  return event and event.event ~= 'schedule_created' and event.ts or nil
end

local ids = request.ids
if not ids then
  local from = request.after and '(' .. request.after or '[' .. (request.prefix or '')
  local beyond = request.beyond and '(' .. request.beyond or '+'
  ids = redis.call('ZRANGE', key('schedule_ids'), from, beyond, 'BYLEX', 'LIMIT', 0, request.limit)
end

local found, unread, bytes = {}, {}, 0
for _, id in ipairs(ids) do
  if bytes >= PAGE_BYTES then
    unread[#unread + 1] = id
  elseif redis.call('ZSCORE', key('schedule_ids'), id) then
    local s = schedules.load(id)
    found[#found + 1] = {
      id = id,
      broken = redis.call('HGET', key('broken'), id) or nil,
      wait_reason = s and hooks.closed({ task = s.task, queue = '' }),
      redact = s and headers.redacted(s.task, s.fields and s.fields.redact),
      reminders = s and s.remind_at and require('reminders').list(s, '+inf'),
      backfill = s and request.in_full and require('backfills').describe(s),
      history_from = request.in_full and history_from(id),
    }
    if s then hooks.schedule('describe', s, found[#found]) end
    for _, reminder in ipairs(found[#found].reminders or {}) do bytes = bytes + #reminder.reason end
    for _, name in ipairs({ 'schedules', 'definitions', 'schedule_args' }) do
      local stored = redis.call('HGET', key(name), id)
      attach(stored)
      bytes = bytes + #(stored or '')
    end
  end
end
return { now = now, schedules = found, unread = unread }
