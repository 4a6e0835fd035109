"""The blackboard in Redis. Its scripts are `lua/board_*.lua` and `lua/lib/board.lua`."""
