import asyncio

import pytest

from dispatcher import RedisUnusable
from tests.support.servers import HOST
from tests.support.topologies import cluster, raw


async def move_slowly(group, namespace, target):
    for _ in group.move(namespace, target):
        await asyncio.sleep(0.02)


@pytest.mark.parametrize("program", ["redis-server", "newest-redis", "valkey-server"])
async def test_a_slot_moves_under_load_and_everything_happens_once(
    load_on, serving, namespace, program
):
    async with cluster(program=program) as group:
        load = load_on(group.url)
        others = [node for node in group.nodes if node is not group.owner(namespace)]
        async with serving(load.app):
            async with load.producing():
                for target in others:
                    await load.progresses()
                    await move_slowly(group, namespace, target)
                await load.progresses()
            await load.assert_exactly_once()

        sizes = {node: raw(node, "DBSIZE") for node in group.nodes}
        assert [node for node in sizes if sizes[node]] == [others[-1]]


async def test_namespaces_spread_over_shards_and_one_seed_finds_them_all(make_app):
    async with cluster() as group:
        seed, *others = group.nodes
        names = {group.owner(name): name for name in map(str, range(20))}
        apps = {
            node: make_app(f"redis+cluster://{HOST}:{seed.port}", namespace=name)
            for node, name in names.items()
        }
        for node in group.nodes:
            await apps[node].enqueue("anything")
            assert raw(node, "DBSIZE") > 0
            raw(node, "CONFIG", "SET", "cluster-require-full-coverage", "no")

        seed.kill()

        await apps[others[0]].aclose()
        assert (await apps[others[0]].status()).runs["waiting"] == 1
        with pytest.raises(RedisUnusable, match=r"redis\+cluster://"):
            await make_app(others[0].url, namespace=names[others[1]]).status()


async def test_a_plain_server_is_not_taken_for_a_cluster(make_app, redis_server):
    with pytest.raises(RedisUnusable, match="not part of a Cluster"):
        await make_app(f"redis+cluster://{HOST}:{redis_server.port}").status()
