-- Reads the arguments of the first runs, as many as fit a call.
-- mode: read
-- request: ids
-- attached: the arguments of each

local MAX_BYTES = 4 * 1024 * 1024
local size = 0

for _, id in ipairs(request.ids) do
  local arguments = redis.call('HGET', key('args'), id) or ''
  attach(arguments)
  size = size + #arguments
  if size > MAX_BYTES then return end
end
