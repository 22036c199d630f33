"""A pydicom plugin for the compressions beyond plain JPEG, on imagecodecs.

Of pydicom's own plugins for them, pylibjpeg-libjpeg is under the GPL, and GDCM ends the whole
process on some damaged files.
"""

import contextlib
from typing import Any

from attnjax.errors import require

_NAME = "attnjax"
_JPEG = ("51", "57", "70")  # The last parts of their transfer syntaxes.
_JPEG_LS = ("80", "81")
_JPEG_2000 = ("90", "91", "201", "202", "203")
_FAMILY = "1.2.840.10008.1.2.4."


def plugin_for(decoder: Any, header: Any) -> str:
    """The plugin to decode with. If empty, pydicom needs none of ours."""
    is_plain = header.BitsStored <= 8 and decoder.UID.removeprefix(_FAMILY) not in _JPEG_2000
    if is_plain and "pillow" in decoder.available_plugins:
        return "pillow"
    if not is_available(decoder.UID):
        return ""
    require("imagecodecs", f"Reading {decoder.UID.name}")
    with contextlib.suppress(ValueError):  # It is there already.
        decoder.add_plugin(_NAME, (__name__, decode_frame.__name__))
    return _NAME


def is_available(syntax: str) -> bool:
    return syntax.removeprefix(_FAMILY) in (*_JPEG, *_JPEG_LS, *_JPEG_2000)


def decode_frame(content: bytes, runner: Any) -> bytearray:
    """The samples as they were stored: pydicom converts the colours."""
    codecs = require("imagecodecs", "Reading compressed DICOM")
    code = runner.transfer_syntax.removeprefix(_FAMILY)
    if code in _JPEG:
        space = "RGB" if runner.samples_per_pixel == 3 else None
        values = codecs.jpeg8_decode(content, colorspace=space, outcolorspace=space)
    elif code in _JPEG_LS:
        values = codecs.jpegls_decode(content)
    else:
        values = codecs.jpeg2k_decode(content)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):  # The codec undid these.
            runner.set_option("photometric_interpretation", "RGB")
    if values.shape[:2] != (runner.rows, runner.columns):
        raise ValueError("its pixels are not of the size that its header gives")
    runner.set_option("bits_allocated", 8 * values.itemsize)
    runner.set_option("planar_configuration", 0)
    return bytearray(values.tobytes())
