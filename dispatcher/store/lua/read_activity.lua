-- Counts the runs that ended in each of the latest spans of time, and samples them.
-- Its cost follows the number of spans, not of runs.
-- mode: read
-- request: spans (how many), step (the length of one), samples (at most, for one span and status)
-- answer: now, complete_from (successes before this may have been trimmed),
--   spans: { start, counts (by status), sampled }
-- attached: the header and the result of each sampled run, span by span

local MAX_RESULT_BYTES = 16384

local function sample(source, from, count)
  local first, wanted, taken = redis.call('ZCOUNT', source, '-inf', '(' .. from), math.min(count, request.samples), 0
  for i = 1, wanted do
    local rank = first + math.floor(i * count / wanted) - 1
    local id = redis.call('ZRANGE', source, rank, rank)[1]
    if redis.call('HSTRLEN', key('results'), id) <= MAX_RESULT_BYTES then
      attach(redis.call('HGET', key('runs'), id))
      attach(redis.call('HGET', key('results'), id))
      taken = taken + 1
    end
  end
  return taken
end

local spans, newest = {}, now - now % request.step
for i = request.spans - 1, 0, -1 do
  local span = { start = newest - i * request.step, counts = {}, sampled = 0 }
  local from, beyond = string.format('%.0f', span.start), string.format('(%.0f', span.start + request.step)
  for _, status in ipairs(runs.ENDINGS) do
    local count = redis.call('ZCOUNT', key('ended', status), from, beyond)
    span.counts[status] = count
    if count > 0 and status ~= 'cancelled' then
      span.sampled = span.sampled + sample(key('ended', status), from, count)
    end
  end
  spans[#spans + 1] = span
end

local successes = key('ended', 'succeeded')
local is_trimmed = redis.call('ZCARD', successes) < tonumber(redis.call('HGET', key('counters'), 'runs_succeeded') or 0)
local oldest = tonumber(redis.call('ZRANGE', successes, 0, 0, 'WITHSCORES')[2] or 0)
return { now = now, spans = spans, complete_from = is_trimmed and oldest or 0 }
