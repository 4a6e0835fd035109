-- Finds a live worker or scheduler that lacks an ability.
-- mode: read
-- request: ability
-- answer: lacking (see `fleet.lacking`)

return { lacking = require('fleet').lacking(request.ability) }
