-- Moves waiting runs into the lanes of their concurrency keys.
-- mode: settle
-- request: limits, a key value by run id

for id, limit in pairs(request.limits) do
  local run = runs.load(id)
  local place = run and not run.limit and lanes.remove(run, id)
  if place then
    run.limit = limit
    runs.save(id, run)
    lanes.add(run, { id }, place)
  end
end
