-- The runs that an attempt has enqueued with `ctx.enqueue`.

local runs = require('runs')

local children = {}

-- An item is a spec for `runs.create_from_request`.
function children.commit(packed, picked)
  for _, n in ipairs(picked) do runs.create_from_request(packed.items[n]) end
end

return children
