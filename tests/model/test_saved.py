import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

import attnjax
from tests import samples


@pytest.fixture
def folder(run, tmp_path):
    return shutil.copytree(run.workdir / "model", tmp_path / "model")


def test_one_changed_bit_is_refused(folder):
    content = bytearray((file := folder / "model.safetensors").read_bytes())
    content[-4] ^= 1
    file.write_bytes(content)
    with pytest.raises(attnjax.InputError, match=r"model\.safetensors is damaged: its checksum"):
        attnjax.load(folder)


@pytest.mark.parametrize(("name", "value"), [("kernel", np.nan), ("var", -1)])
def test_without_a_checksum_a_score_that_is_not_finite_names_no_class(folder, name, value):
    described = json.loads((folder / "model.json").read_text())
    del described["sha256"]
    (folder / "model.json").write_text(json.dumps(described))
    tensors = safetensors.numpy.load_file(file := folder / "model.safetensors")
    tensors[min(key for key in tensors if key.endswith(name))][...] = value
    safetensors.numpy.save_file(tensors, file)
    with pytest.raises(attnjax.InputError, match="not finite"):
        attnjax.load(folder).predict(samples.noise(0))
