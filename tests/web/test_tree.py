import numpy as np
import pytest

import pfsastore as ps
from pfsastore.web.version_tree import audited_tree
from tests import sources


@pytest.mark.parametrize("seed", range(3))
def test_the_tree_has_every_version_once_and_no_line_crosses_a_span(tmp_path, seed):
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
        tree = audited_tree(store.salvage("m"))
        versions = store.versions("m")
    parents = {
        n: span.parent if n == span.first else n - 1
        for span in tree.spans
        for n in range(span.first, span.last.number + 1)
    }
    assert parents == {version.number: version.parent for version in versions}
    rows = {span.last.number: row for row, span in enumerate(tree.spans)}
    assert all(version.number in rows for version in versions if version.aliases or version.is_head)
    for row, span in enumerate(tree.spans):
        if span.parent is not None:
            assert tree.lanes[row] not in tree.lanes[row + 1 : rows[span.parent]]
