-- Describes runs, as many of them as fit its budget.
-- mode: read
-- request: ids, history (also list each one's earlier attempts), max_bytes (see `views.run`)
-- answer: runs, without those that do not exist; read (how many of the ids it got through)
-- attached: see `views.run`

local views = require('views')

local PAGE_RUNS, PAGE_BYTES = 250, 4 * 1024 * 1024

local found, read, bytes = {}, 0, 0
while read < math.min(#request.ids, PAGE_RUNS) and bytes < PAGE_BYTES do
  read = read + 1
  local id = request.ids[read]
  local header = redis.call('HGET', key('runs'), id)
  if header then
    local view, size = views.run(id, header, request.max_bytes)
    if request.history then view.history = redis.call('LRANGE', key('attempts', id), 0, -1) end
    found[#found + 1], bytes = view, bytes + size
  end
end
return { runs = found, read = read }
