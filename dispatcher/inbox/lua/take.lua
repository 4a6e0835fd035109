-- Turns inbox entries into runs. Only the call that deletes an entry makes its run, so neither a
-- second worker nor a re-send can make another.
-- mode: settle
-- request: spare (the start of run ids to use where `id` is taken), and entries, each with
--   entry     its id in the stream
--   id, spec  the run to make; its arguments are the blob of the same number
--   error     why it cannot run, if so: the run is then made as failed
-- answer: taken (how many)

local audit = require('audit')
local endings = require('endings')
local headers = require('headers')
local runs = require('runs')

-- An id below this, or ahead of the clock, was chosen by the sender and is no time.
local EARLIEST_TIME = 1e12
local taken = 0

for i, wanted in ipairs(request.entries) do
  if redis.call('XDEL', key('inbox'), wanted.entry) == 1 then
    taken = taken + 1
    -- A stream that was deleted can give the same id again.
    local id = runs.exists(wanted.id) and request.spare .. '-' .. i or wanted.id
    local spec = wanted.spec
    if wanted.error then
      local run = headers.new(spec)
      runs.store(run, { id }, { blob(i) })
      audit.record('inbox_entry_refused',
        { level = 'error', run_id = id, task = run.task, reason = wanted.error })
      endings.without_attempt('refuse', id, run, wanted.error)
    else
      local added_at = tonumber(string.match(wanted.entry, '^%d+'))
      if spec.delay and not virtual_now and added_at > EARLIEST_TIME and added_at <= now then
        spec.at = added_at + spec.delay
      end
      runs.create(spec, { id }, { blob(i) })
    end
  end
end
return { taken = taken }
