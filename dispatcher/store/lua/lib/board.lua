-- Commits what a succeeded attempt published and read.

function board.commit(effects, id, run)
end
