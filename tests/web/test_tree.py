import numpy as np
import pytest

import pfsastore as ps
from pfsastore.web.version_tree import version_tree
from tests import sources


@pytest.mark.parametrize("seed", range(3))
def test_the_tree_has_every_version_once_and_no_line_crosses_a_stretch(tmp_path, seed):
    rng, data = np.random.default_rng(seed), sources.lag3().sample(2000)
    run = ps.learn(data, "tree")
    with ps.open(tmp_path / "tree.db") as store:
        last = store.save("m", run)
        for _ in range(12):
            ref, action = f"m:{rng.integers(1, last.number + 1)}", rng.integers(5)
            if action == 0:
                store.rollback(ref)
            elif action == 1:
                store.alias(ref, "prod")
            else:
                last = store.save("m", run if action == 2 else ps.update(store.load(ref), data))
        tree = version_tree(store, store.runs("m", newest_first=True), store.history("m"))
        versions = store.versions("m")
    parents = {
        n: stretch.parent if n == stretch.first else n - 1
        for stretch in tree.stretches
        for n in range(stretch.first, stretch.last.number + 1)
    }
    assert parents == {version.number: version.parent for version in versions}
    rows = {stretch.last.number: row for row, stretch in enumerate(tree.stretches)}
    assert all(version.number in rows for version in versions if version.aliases or version.is_head)
    for row, stretch in enumerate(tree.stretches):
        if stretch.parent is not None:
            assert tree.lanes[row] not in tree.lanes[row + 1 : rows[stretch.parent]]
