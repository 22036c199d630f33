import numpy as np
import pytest
from PIL import Image

from attnjax.data.records import Record
from tests import samples


@pytest.mark.parametrize("memory_mb", [0, 9])
@pytest.mark.parametrize("size", [(48, 40), (900, 700)])
def test_a_grey_file_gives_the_pixels_of_its_copy_in_colour(tmp_path, size, memory_mb):
    grey = Image.fromarray(samples.noise(0, size)[..., 0])
    store = samples.store(memory_mb=memory_mb)
    found = []
    for mode in ("L", "RGB"):
        grey.convert(mode).save(file := tmp_path / f"{mode}.png")
        digest, width, height, thumbnail = store.inspect(file)
        record = Record(
            path=file, name=mode, digest=digest, identity="", width=width, height=height, label=""
        )
        picture = np.asarray(store.picture(record))
        found.append((thumbnail, store.sketch(record), store.image(record), picture))
    np.testing.assert_equal(*found)
