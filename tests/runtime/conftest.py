import contextlib
import os
import resource

import pytest


@pytest.fixture(autouse=True)
def open_umask():
    """Privacy must not rest on the umask, and the umask must stay the program's own."""
    before = os.umask(0)
    yield
    assert os.umask(before) == 0


@pytest.fixture
def room_for():
    """Within `room_for(size)`, a write past that size of a file fails, as on a full disk."""

    @contextlib.contextmanager
    def limited(size):
        soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, hard))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))

    return limited


@pytest.fixture
def exposed():
    """What other users have any right to, of a folder and all below it."""

    def below(folder):
        paths = [folder, *folder.rglob("*")]
        return sorted(str(path.relative_to(folder)) for path in paths if path.stat().st_mode & 0o77)

    return below
