-- The names that a renamed task answers to. Redis keeps them, so that the version from before the
-- renaming, and clients that have neither, share its keys and values too.

local aliases = {}

local function published(task)
  return decode(redis.call('HGET', key('aliases'), task))
end

-- All names of the task, starting with this one. `known` are those that the caller knows itself.
function aliases.names(task, known)
  local names = { task }
  for _, name in ipairs(known or published(task) or {}) do
    if name ~= task then names[#names + 1] = name end
  end
  return names
end

-- `names` are a task's present name and then its former ones.
function aliases.publish(names)
  local before = published(names[1])
  if before and before[1] == names[1] then redis.call('HDEL', key('aliases'), unpack(before)) end
  for _, name in ipairs(names[2] and names or {}) do
    redis.call('HSET', key('aliases'), name, cjson.encode(names))
  end
end

return aliases
