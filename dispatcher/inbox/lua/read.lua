-- Reads the oldest entries of the inbox.
-- mode: read
-- request: count, bytes (for the batch), longest (value), most_fields
-- answer: sizes, how many names and values each entry has attached
-- attached: each entry's id, then its names and values. Whatever is past a limit is cut just past it.

local PAGE = 20
local sizes, bytes, after = {}, 0, '-'

while #sizes < request.count do
  local page = redis.call('XRANGE', key('inbox'), after, '+', 'COUNT', PAGE)
  for _, entry in ipairs(page) do
    local fields = entry[2]
    local size = math.min(#fields, 2 * (request.most_fields + 1))
    attach(entry[1])
    for i = 1, size do
      local text = #fields[i] > request.longest and string.sub(fields[i], 1, request.longest + 1)
      attach(text or fields[i])
      bytes = bytes + #fields[i]
    end
    sizes[#sizes + 1], after = size, '(' .. entry[1]
    if bytes >= request.bytes then return { sizes = sizes } end
  end
  if #page < PAGE then break end
end
return { sizes = sizes }
