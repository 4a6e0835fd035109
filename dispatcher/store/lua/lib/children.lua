-- The runs that an attempt has enqueued with `ctx.enqueue`.

local runs = require('runs')

local children = {}

local DROPPED_IN_AN_EVENT = 100

local function report(parent, dropped)
  require('audit').record('children_dropped', {
    run_id = parent, count = #dropped, children = dropped, reason = 'other runs have their keys',
  })
end

-- An item is a spec for `runs.create_from_request`.
function children.commit(packed, picked)
  local parent, dropped = nil, {}
  for _, n in ipairs(picked) do
    local spec = packed.items[n]
    local holder = runs.create_from_request(spec)
    if holder then
      if dropped[1] and (parent ~= spec.parent or #dropped == DROPPED_IN_AN_EVENT) then
        report(parent, dropped)
        dropped = {}
      end
      parent = spec.parent
      dropped[#dropped + 1] = { id = spec.ids[1], task = spec.task, key = spec.key, holder = holder }
    end
  end
  if dropped[1] then report(parent, dropped) end
end

return children
