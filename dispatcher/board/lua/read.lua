-- Reads one page of one type.
-- mode: read
-- request: type, after (not included), upto (included), count, and perhaps reverse, correlation_id
-- answer: more, trimmed (the newest id that retention has removed)
-- attached: id, correlation id, about and payload of each entry

local streams = require('board/streams')

local stream, reverse = key('board', request.type), request.reverse
local taken, bytes = 0, 0

local function take(entry)
  local fields = entry[2]
  attach(entry[1])
  attach(fields[4])
  attach(fields[6])
  attach(fields[8])
  taken, bytes = taken + 1, bytes + #fields[8]
end

local function read_stream()
  local from, to = '(' .. request.after, request.upto
  if reverse then from, to = to, from end
  local entries, more =
    streams.range(reverse and 'XREVRANGE' or 'XRANGE', stream, from, to, request.count)
  for _, entry in ipairs(entries) do take(entry) end
  return more
end

local function read_correlated()
  local from = '(' .. streams.index_entry(request.correlation_id, request.after)
  local to = '[' .. streams.index_entry(request.correlation_id, request.upto)
  if reverse then from, to = to, from end
  local members = redis.call(reverse and 'ZREVRANGEBYLEX' or 'ZRANGEBYLEX',
    key('board_correlated', request.type), from, to, 'LIMIT', 0, request.count)
  for _, member in ipairs(members) do
    if bytes >= streams.PAGE_BYTES then return true end
    local id = string.format('%d-%d', streams.split(string.match(member, '\t(.*)$')))
    local entry = redis.call('XRANGE', stream, id, id)[1]
    if entry then take(entry) end
  end
  return #members == request.count and taken > 0
end

return {
  more = (request.correlation_id and read_correlated or read_stream)(),
  trimmed = redis.call('HGET', key('board_trimmed'), request.type) or '0-0',
}
