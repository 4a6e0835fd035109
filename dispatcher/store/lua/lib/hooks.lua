-- Calls the hooks of features.lua.

local features = require('features')

local hooks = {}

function hooks.apply_to(run)
  for _, hook in ipairs(features.hooks) do
    if hook.field and run[hook.field] then return true end
  end
  return false
end

-- Returns false as soon as a hook does.
function hooks.call(moment, id, run, ending)
  for _, hook in ipairs(features.hooks) do
    local applies = hook[moment] and (not hook.field or run[hook.field])
    if applies and require(hook.module)[moment](id, run, ending) == false then return false end
  end
  return true
end

function hooks.rearm(s, from, notes)
  local kind = features.rearming[s.kind]
  if kind then require(kind.module).rearm(s, from, notes) end
end

function hooks.snapshot()
  local snapshot = {}
  for _, field in ipairs(features.snapshot) do
    snapshot[field] = redis.call('HGET', key('meta'), field) or nil
  end
  return snapshot
end

return hooks
