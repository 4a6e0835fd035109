-- A run whose header has `needs` or `unfit` waits in a lane that only some workers take.

local states = require('states')

local needs = {}

-- Release 0.1 does not know such a lane, so a run that it cancels is still in it.
function needs.admit(id)
  return not states.has_ended(id)
end

return needs
