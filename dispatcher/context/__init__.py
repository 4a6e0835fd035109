"""An attempt, and the part of `ctx` that every task uses."""
