-- Starts runs.
-- mode: grow
-- request: groups, each a spec for `runs.create_from_request`; a receipt if one may replace a run
-- answer: holders: by id, the run that stands for a new one, since it already had the key

local runs = require('runs')

local firsts, holders = {}, {}
for n, spec in ipairs(request.groups) do firsts[n] = spec.ids[1] end
-- The caller made the ids, so finding a group's first means that this is a re-send.
for n, stored in ipairs(redis.call('HMGET', key('runs'), unpack(firsts))) do
  if not stored then holders[firsts[n]] = runs.create_from_request(request.groups[n]) end
end
return { holders = next(holders) and holders }
