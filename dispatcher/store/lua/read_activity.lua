-- Counts the runs that ended in each of the latest spans of time, and samples them.
-- Its cost follows the number of spans, not of runs.
-- mode: read
-- request: spans (how many), step (the length of one), samples (about how many for one)
-- answer: complete_from (successes before this may have been trimmed),
--   spans: { start, counts (by status), sampled }
-- attached: the header and the result of each sampled run, span by span

local states = require('states')

local MAX_RESULT_BYTES = 16384

local function sample(source, from, count, wanted)
  local first, taken = redis.call('ZCOUNT', source, '-inf', '(' .. from), 0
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

local function describe(start)
  local span, total = { start = start, counts = {}, sampled = 0 }, 0
  local from, beyond = string.format('%.0f', start), string.format('(%.0f', start + request.step)
  for _, status in ipairs(states.ENDED) do
    span.counts[status] = redis.call('ZCOUNT', key('ended', status), from, beyond)
    if status ~= 'cancelled' then total = total + span.counts[status] end
  end
  for status, count in pairs(span.counts) do
    if count > 0 and status ~= 'cancelled' then
      local wanted = math.min(count, math.ceil(request.samples * count / total))
      span.sampled = span.sampled + sample(key('ended', status), from, count, wanted)
    end
  end
  return span
end

local spans, newest = {}, now - now % request.step
for i = 1, request.spans do spans[i] = describe(newest - (request.spans - i) * request.step) end

local successes = key('ended', 'succeeded')
local ever = tonumber(redis.call('HGET', key('counters'), 'runs_succeeded') or 0)
local oldest = tonumber(redis.call('ZRANGE', successes, 0, 0, 'WITHSCORES')[2] or 0)
local is_trimmed = redis.call('ZCARD', successes) < ever
return { spans = spans, complete_from = is_trimmed and oldest or 0 }
