-- A claim measures its runs' arguments only in a namespace that has stored large ones. A full claim
-- of any others is small enough.

local sizes = {}

local LARGE = 16 * 1024

local function mark()
  redis.call('HSETNX', key('meta'), 'large_args', 1)
end

function sizes.note(arguments)
  if #arguments > LARGE then defer(mark) end
end

return sizes
