-- Records artifacts that a reader had to pass over.
-- mode: settle
-- request: receipt, reports (see `readers.report`)

local readers = require('board/readers')

readers.report(request.reports)
