-- Reads a page of a run's record.
-- mode: read
-- request: id, cursors ({ entries, values }, each absent once that has been read whole)
-- answer: cursors, and how many of the attached are of `entries` and of `values`
-- attached: fields and their contents by turns

local record = require('steps/record')

local PAGE_BYTES, PAGE_FIELDS = 4 * 1024 * 1024, 4000

local answer, bytes, fields = { cursors = {} }, 0, 0
for _, part in ipairs({ 'entries', 'values' }) do
  local cursor, count = request.cursors[part], 0
  while cursor and bytes < PAGE_BYTES and fields < PAGE_FIELDS do
    local following, found = unpack(redis.call('HSCAN', record[part](request.id), cursor, 'COUNT', 16))
    for _, text in ipairs(found) do
      attach(text)
      bytes = bytes + #text
    end
    count, fields = count + #found, fields + #found / 2
    cursor = tostring(following) ~= '0' and tostring(following) or nil
  end
  answer[part], answer.cursors[part] = count, cursor
end
return answer
