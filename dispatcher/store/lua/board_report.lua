-- Records artifacts that a reader had to pass over.
-- mode: settle
-- request: receipt, reports (see `board.report`)

board.report(request.reports)
