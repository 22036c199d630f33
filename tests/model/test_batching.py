import functools

import jax
import numpy as np
import pytest

from attnjax.model import batching


@pytest.mark.parametrize("lanes", [1, 3])
@pytest.mark.parametrize("count", [0, 1, 8, 37])
def test_rows_keep_their_order_and_little_is_read_ahead(monkeypatch, lanes, count):
    monkeypatch.setattr(batching, "lanes", lambda: lanes)
    read = []
    items = ((read.append(n) or n, np.float32([n])) for n in range(count))
    scaled, found = functools.partial(jax.jit(lambda by, x: by * x), np.float32(2)), []
    for tag, row in batching.batched(scaled, items, 4):
        assert len(read) <= tag + 4 * (lanes + 1)
        found.append((tag, row.item()))
    assert found == [(n, 2 * n) for n in range(count)]
