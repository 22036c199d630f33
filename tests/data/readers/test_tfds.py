import io
import sys

import pytest
import tensorflow_datasets as tfds
from PIL import Image

from attnjax.errors import InputError
from tests import samples


class Spots(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {
            "image": tfds.features.Image(),
            "label": tfds.features.ClassLabel(names=["normal", "spot"]),
            "boxes": tfds.features.Sequence(tfds.features.BBoxFeature()),
            "patient_id": tfds.features.Text(),
        }
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, _):
        return {"train": self._generate_examples(0, 4), "validation": self._generate_examples(4, 6)}

    def _generate_examples(self, start, stop):
        for n in range(start, stop):
            pixels, (left, top, right, bottom) = samples.spot(n)
            Image.fromarray(pixels).save(content := io.BytesIO(), "PNG")
            boxes = [tfds.features.BBox(top / 40, left / 48, bottom / 40, right / 48)] * (n % 2)
            yield (
                n,
                {"image": content.getvalue(), "label": n % 2, "boxes": boxes, "patient_id": f"{n}"},
            )


@pytest.mark.parametrize("by_name", [False, True])
def test_a_prepared_data_set_is_read_without_tensorflow(tmp_path, monkeypatch, by_name):
    offline = tfds.download.DownloadConfig(try_download_gcs=False)
    builder = Spots(data_dir=tmp_path, file_format="array_record")
    builder.download_and_prepare(download_config=offline)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    data = samples.read("tfds:spots" if by_name else tmp_path / "spots")
    assert "tensorflow" not in sys.modules
    assert {int(r.group): (r.label, data.split[r.name], r.boxes) for r in data.records} == {
        n: (("normal", "spot")[n % 2], "train" if n < 4 else "val", (samples.spot(n)[1],) * (n % 2))
        for n in range(6)
    }


class Arrays(Spots):
    def _generate_examples(self, start, stop):
        for n, example in super()._generate_examples(start, stop):
            yield n, example | {"image": samples.spot(n)[0]}


def test_a_builder_that_yields_arrays_needs_tensorflow(tmp_path, monkeypatch):
    builder = Arrays(data_dir=tmp_path, file_format="array_record")
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    monkeypatch.setattr(tfds, "builder", lambda *_, **__: builder)
    with pytest.raises(InputError, match="yields encoded files, not arrays"):
        samples.read("tfds:arrays")
