import jax
import numpy as np
import pytest
from jax.experimental.compilation_cache import compilation_cache

from attnjax.runtime import cache, compile_cache
from tests.samples import write


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("ATTNJAX_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_new_cache_is_private(root, exposed):
    assert cache.DiskCache(2**20).put("key", {"pixels": np.ones(3)})
    assert exposed(root) == []


@pytest.mark.parametrize("mode", [0o700, 0o755])
def test_an_earlier_releases_cache_is_tightened(root, exposed, mode):
    for name in ("images-1/key", "compiled/key-cache", "tfds/set/0.png"):
        write(root / name, "earlier")
    (root / "images-1").chmod(mode)
    cache.folder("compiled")
    assert exposed(root) == []


def test_where_modes_do_not_stick_the_cache_works_and_is_not_walked(root, monkeypatch):
    for number in range(20):
        write(root / f"images-1/key{number}", "earlier")
    tried = []
    monkeypatch.setattr("pathlib.Path.chmod", lambda path, _: tried.append(path.name))
    disk = cache.DiskCache(2**20)
    assert disk.put("new", {"pixels": np.ones(3)}) and disk.get("new")["pixels"].sum() == 3
    assert tried == ["images-1", "cache"]


def test_the_users_own_folder_and_files_keep_their_modes(root, exposed):
    root.mkdir()
    for _ in range(2):
        cache.folder("compiled")
    assert exposed(root) == ["."]
    write(root / "mine/notes.txt", "mine")
    write(root / "images-1/key", "earlier")
    cache.folder("compiled")
    assert exposed(root) == [".", "mine", "mine/notes.txt"]


@pytest.fixture
def compile_anew(root, monkeypatch):
    """Compiles one program as a new process would, with the cache in `root`."""

    def run():
        def double(x):  # A new function, so that JAX looks on the disk.
            return 2 * x

        assert jax.jit(double)(np.float32(3)) == 6

    before = jax.config.jax_compilation_cache_dir
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    compilation_cache.reset_cache()
    compile_cache.enable()
    yield run
    jax.config.update("jax_compilation_cache_dir", before)
    compilation_cache.reset_cache()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kept", [0, 0.5, 0.99])
def test_a_compiled_program_that_was_cut_short_is_replaced(root, compile_anew, exposed, kept):
    compile_anew()
    (file,) = root.glob("compiled/jit_double*")
    content = file.read_bytes()
    file.write_bytes(cut := content[: int(kept * len(content))])
    compile_anew()
    assert file.read_bytes() != cut
    written = file.stat().st_mtime_ns
    compile_anew()
    assert file.stat().st_mtime_ns == written
    assert exposed(root) == []


@pytest.mark.filterwarnings("error")
def test_a_full_disk_leaves_no_compiled_program(root, compile_anew, room_for):
    with room_for(100):
        compile_anew()
    assert not list(root.glob("compiled/*"))
