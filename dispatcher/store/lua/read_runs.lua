-- Describes runs.
-- mode: read
-- request: ids, history (also list each one's earlier attempts)
-- answer: runs, without those that do not exist
-- attached: see `views.run`

local views = require('views')

local found = {}
for _, id in ipairs(request.ids) do
  local header = redis.call('HGET', key('runs'), id)
  if header then
    local view = views.run(id, header)
    if request.history then view.history = redis.call('LRANGE', key('attempts', id), 0, -1) end
    found[#found + 1] = view
  end
end
return { runs = found }
