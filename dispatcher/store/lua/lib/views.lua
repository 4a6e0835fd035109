-- What a reader is told about a run.

-- Attaches the header, the arguments and the result, and returns the rest.
function views.run(id, header)
  local status, ended_at = runs.status(id)
  local view = { id = id, status = status, ended_at = ended_at }
  local session, started_at = sessions.holder(id)
  if session then
    local worker = decode(redis.call('HGET', key('workers'), session)) or {}
    local progress = decode(redis.call('HGET', key('session', session), 'progress')) or {}
    view.started_at, view.worker, view.progress = started_at, worker.name, progress[id]
  end
  view.queue = runs.queue_of(runs.parse(header))
  attach(header)
  attach(redis.call('HGET', key('args'), id))
  attach(redis.call('HGET', key('results'), id))
  return view
end
