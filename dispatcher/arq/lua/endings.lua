-- Lends a worker the endings whose arq results are still to be written. If it does not write them
-- in time, they are lent again.
-- mode: settle
-- request: queue, count, bytes, loan, even_lent (true to take those that are on loan as well)
-- attached: for each, the run's id, the ending (see lib/inbound.lua) and the job's payload

local arq = require('arq/jobs')

local replies, endings_key = key('arq_replies', request.queue), key('arq_endings', request.queue)
local lent, bytes, due_back = {}, 0, string.format('%.0f', now + request.loan)
local due_by = request.even_lent and '+inf' or now

local ids = redis.call('ZRANGE', replies, '-inf', due_by, 'BYSCORE', 'LIMIT', 0, request.count)
if #ids == 0 then
  -- No loan ends this late, so these are from before the clock stepped back.
  ids = redis.call('ZRANGE', replies, '(' .. due_back, '+inf', 'BYSCORE', 'LIMIT', 0, request.count)
end

for _, id in ipairs(ids) do
  local ending = redis.call('HGET', endings_key, id)
  local length, start = string.match(ending or '', '^%a+ %d+ %d+ (%d+) ()')
  if length then
    local payload = redis.call('MGET', arq.JOB .. string.sub(ending, start, start + length - 1))[1]
    attach(id)
    attach(ending)
    attach(payload)
    lent[#lent + 1], lent[#lent + 2] = due_back, id
    bytes = bytes + #ending + #(payload or '')
    if bytes >= request.bytes then break end
  else
    redis.call('ZREM', replies, id)
  end
end
if #lent > 0 then redis.call('ZADD', replies, unpack(lent)) end
