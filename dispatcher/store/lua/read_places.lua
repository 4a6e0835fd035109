-- One page of the lanes and lines in which runs wait.
-- mode: read
-- request: cursors (of the page before)
-- answer: waiting (a row for each), cursors (unless this is the last page)

local waiting, cursors = require('places').page(request.cursors)
return { waiting = waiting, cursors = cursors }
