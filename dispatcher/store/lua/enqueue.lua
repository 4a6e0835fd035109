-- Starts runs.
-- mode: grow
-- request: groups, each a spec for `runs.create_from_request`
-- answer: holder, the run that already had the key of a keyed enqueue

local runs = require('runs')

-- The caller made the ids, so finding the first means that this call is a re-send.
if runs.exists(request.groups[1].ids[1]) then return {} end

local holder
for _, spec in ipairs(request.groups) do holder = runs.create_from_request(spec) end
return { holder = holder }
