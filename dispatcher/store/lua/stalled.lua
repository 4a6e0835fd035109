-- A worker that was taken for dead says that it had only stalled, and corrects its runs' records.
-- mode: settle
-- request: reason, attempts: { id, token }

local headers = require('headers')
local runs = require('runs')
local sessions = require('sessions')

-- The report with the true reason, if it is recovery's report of the attempt that began then.
local function corrected(stored, started_at, run)
  local report = decode(stored)
  if not report or report.started_at ~= started_at or report.value ~= nil or report.traceback then
    return nil
  end
  if report.error ~= sessions.SILENT and not report.fatal then return nil end
  report.error = report.fatal and sessions.last_straw(run) or request.reason
  return cjson.encode(report)
end

for _, attempt in ipairs(request.attempts) do
  local id, run = attempt.id, headers.load(attempt.id)
  local _, started_at = sessions.read_token(attempt.token)
  if run and not run.corrupt then
    run.stalled = request.reason
    runs.save(id, run)
    for i, stored in ipairs(redis.call('LRANGE', key('attempts', id), 0, -1)) do
      local report = corrected(stored, started_at, run)
      if report then
        redis.call('LSET', key('attempts', id), i - 1, report)
        if redis.call('HSTRLEN', key('results'), id) == #stored
          and redis.call('HGET', key('results'), id) == stored then
          redis.call('HSET', key('results'), id, report)
        end
      end
    end
  end
end
