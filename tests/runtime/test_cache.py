import jax
import numpy as np
import pytest

from attnjax.runtime import cache, compile_cache
from tests.samples import write


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("ATTNJAX_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_new_cache_is_private(root, exposed):
    assert cache.DiskCache(2**20).put("key", {"pixels": np.ones(3)})
    assert exposed(root) == []


def test_the_users_own_folder_and_files_keep_their_modes(root, exposed):
    write(root / "mine/notes.txt", "mine")
    cache.folder("compiled")
    assert exposed(root) == [".", "mine", "mine/notes.txt"]


def test_compiled_programs_are_kept_in_a_private_folder(root, monkeypatch):
    before = jax.config.jax_compilation_cache_dir
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    compile_cache.enable()
    chosen = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", before)
    assert chosen == str(root / "compiled")
    assert (root / "compiled").stat().st_mode & 0o77 == 0
