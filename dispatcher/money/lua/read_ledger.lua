-- Reads one page of the token ledger: of those who have entries, or of their entries.
-- mode: read
-- request: since, limit, and cursor (of the payers) or payers (with `after`, a time, for the first)
-- answer: cursor and payers; or entries (a list for each payer reached) and `after` if the last of
--   those has more

if request.cursor then
  local page = redis.call('ZSCAN', key('ledger'), request.cursor, 'COUNT', request.limit)
  local payers = {}
  for i = 1, #page[2], 2 do
    if tonumber(page[2][i + 1]) >= request.since then payers[#payers + 1] = page[2][i] end
  end
  return { cursor = page[1], payers = payers }
end

local entries, left = {}, request.limit
for i, payer in ipairs(request.payers) do
  local source = key('ledger', payer)
  local from = i == 1 and request.after and request.after + 1 or request.since
  -- A page ends after a whole millisecond, which several entries can share.
  local last = redis.call(
    'ZRANGE', source, from, '+inf', 'BYSCORE', 'LIMIT', left, 1, 'WITHSCORES')[2]
  entries[i] = redis.call('ZRANGE', source, from, last or '+inf', 'BYSCORE')
  if last then return { entries = entries, after = tonumber(last) } end
  left = left - #entries[i]
end
return { entries = entries }
