"""Random sequences of operations, against a model. STATEFUL_SEEDS=1000 tries more of them."""

import os

import pytest

from tests.stateful.invariants import INVARIANTS
from tests.stateful.operations import OPERATIONS
from tests.stateful.world import World

STEPS = 80


@pytest.mark.parametrize("seed", range(int(os.environ.get("STATEFUL_SEEDS", "20"))))
async def test_the_app_does_what_the_model_says(seed, redis_url):
    world = World(seed, redis_url)
    operations = world.random.choices(list(OPERATIONS), list(OPERATIONS.values()), k=STEPS)

    async with world.clock:
        for operation in operations:
            world.is_settled, began = False, world.clock.now
            if (choice := await operation(world)) is not None:
                print(f"{began:%H:%M} {operation.__name__} {choice}")  # shown if the test fails
            for invariant in INVARIANTS:
                await invariant(world)
