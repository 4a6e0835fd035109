-- Commits what the attempts of an exchange have written: children, artifacts and so on.
--
-- `request.writes` has, for each kind in features.lua, the items of all attempts packed together in
-- that kind's own form, and `counts`: how many of them are each attempt's.

local features = require('features')

local writes = {}

local function pick(packed, attempts)
  if not packed.ends then
    packed.ends = { [0] = 0 }
    for i, count in ipairs(packed.counts) do packed.ends[i] = packed.ends[i - 1] + count end
  end
  local ends, picked = packed.ends, {}
  for _, i in ipairs(attempts) do
    for n = ends[i - 1] + 1, ends[i] do picked[#picked + 1] = n end
  end
  return picked
end

-- `attempts` are their numbers in the request.
function writes.commit(attempts, succeeded)
  for _, kind in ipairs(features.writes()) do
    local packed = request.writes[kind.name]
    if packed and (succeeded or kind.always) then
      local picked = pick(packed, attempts)
      if picked[1] then require(kind.module).commit(packed, picked) end
    end
  end
end

return writes
