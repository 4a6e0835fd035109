-- Tries commands on a key that this script does not declare, and leaves nothing behind.
-- mode: read
-- request: commands
-- answer: errors, by command

local MOST_WORDS = 6

local scratch, errors = key('receipt', 'trial'), {}

-- Redis counts a command's words before it asks whether it is allowed, and reads them only after.
local function try(command)
  local words = {}
  for _ = 0, MOST_WORDS do
    local reply = redis.pcall(command, unpack(words))
    local problem = type(reply) == 'table' and reply.err or nil
    if not (problem and problem:lower():find('wrong number of arg')) then return problem end
    words[#words + 1] = scratch
  end
end

redis.call('DEL', scratch)
for _, command in ipairs(request.commands) do
  errors[command] = try(command)
  redis.call('DEL', scratch)
end
return { errors = errors }
