"""tensorflow-datasets without TensorFlow. Images are unpacked once, as stored, into the cache."""

import hashlib
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from attnjax.config.settings import Source
from attnjax.data.columns import headers
from attnjax.data.files import tree
from attnjax.data.readers.reading import Reading
from attnjax.data.records import Annotation, Notice
from attnjax.errors import InputError, flag, suggestion
from attnjax.runtime import cache, storage

_ROLES = ("image", "label", "group", "mask")
_MASK = re.compile("mask|segmentation", re.IGNORECASE)


def prepared_folder(folder: Path) -> Path | None:
    """The newest version of the data set that TFDS prepared at or just below a folder."""
    found = [
        file.parent
        for pattern in ("", "*/", "*/*/")
        for file in folder.glob(f"{pattern}dataset_info.json")
        if file.with_name("features.json").is_file()
    ]
    if len({version.parent for version in found}) > 1:
        raise InputError(f"{folder} holds several TFDS data sets. Name one, such as {found[0]}.")
    return max(found, key=lambda f: [n.zfill(9) for n in f.name.split(".")], default=None)


def read_tfds(source: str | Path, config: Source) -> Reading:
    import grain
    import tensorflow_datasets as tfds

    try:
        builder = _builder(tfds, source)
        features = builder.info.features
        roles = _roles(tfds, features, config)
        undecoded = {
            key: tfds.decode.SkipDecoding()
            for key in features
            if isinstance(features[key], tfds.features.Image)
        }
        sources = {s: builder.as_data_source(s, decoders=undecoded) for s in builder.info.splits}
    except InputError:
        raise
    except Exception as error:  # A builder is third-party code.
        raise InputError(
            f"TFDS could not open {source}: {str(error).strip().splitlines()[0]} Without "
            "TensorFlow it reads only data prepared with file_format='array_record', and prepares "
            "it only from a builder that yields encoded files, not arrays."
        ) from error
    root = cache.folder("tfds") / builder.info.name
    annotations = []
    plain = (key for key in features if key not in roles.values() and key not in undecoded)
    scalars = [key for key in plain if features[key].shape == ()]
    for name, examples in sources.items():
        split = tree.split_named(name)
        if split is None and len(sources) > 1:
            raise InputError(f"{source} has the split {name}; attnjax knows train, val and test.")
        for index, example in enumerate(grain.MapDataset.source(examples)):
            row = {role: _value(features[key], example[key]) for role, key in roles.items()}
            masks = (_unpack(root / "masks" / name, index, row["mask"]),) if "mask" in row else ()
            base = Annotation(
                image=_unpack(root / name, index, row["image"]),
                source=f"{source}, {name} example {index}",
                in_fractions=True,
                masks=masks,
                group=row.get("group"),
                split=split,
                metadata={key: str(_value(features[key], example[key])) for key in scalars},
            )
            for label, box in _objects(tfds, features, example) or [(None, None)]:
                annotations.append(replace(base, label=row.get("label", label), box=box))
    unread = [key for key in undecoded if key not in roles.values() and _MASK.search(key)]
    message = "A feature that is named like a mask is not read."
    mends = tuple(f"To read it: {flag('data.columns.mask', key)}" for key in unread)
    is_unread = unread and "mask" not in roles
    notices = (Notice("unread_masks", "warning", message, details=mends),) if is_unread else ()
    layout = f"the TFDS data set {builder.info.full_name}"
    return Reading(root, layout, tuple(annotations), notices)


def _builder(tfds: Any, source: str | Path) -> Any:
    if isinstance(source, Path):
        return tfds.builder_from_directory(source)
    # Prepared data comes first, so that nothing is looked up on the network for it.
    local = Path(os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")).expanduser()
    if prepared := prepared_folder(local / source.replace(":", "/")):
        return tfds.builder_from_directory(prepared)
    builder = tfds.builder(source, try_gcs=False, file_format="array_record")
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    return builder


def _roles(tfds: Any, features: Any, config: Source) -> dict[str, str]:
    keys = list(features)
    named = headers.roles(keys, config.columns)
    for role, name in config.columns.items():
        if name and role not in named:
            raise InputError(f"The data set has no feature {name}. {suggestion(name, keys)}")
    roles = {role: keys[at] for role, at in named.items() if role in _ROLES}
    for role, kind in (("image", tfds.features.Image), ("label", tfds.features.ClassLabel)):
        fitting = [k for k in keys if isinstance(features[k], kind) and k != roles.get("mask")]
        if role not in config.columns and len(fitting) == 1:
            roles[role] = fitting[0]
    if "image" not in roles:
        raise InputError(f"Which of {', '.join(keys)} is the image? Set config.data.columns.image.")
    return roles


def _objects(tfds: Any, features: Any, example: dict[str, Any]) -> list[tuple[Any, Any]]:
    """Labels and boxes, from one BBox, a sequence of them, or a sequence of objects with one."""
    for key in features:
        feature = features[key]
        value = example[key]
        feature = feature.feature if isinstance(feature, tfds.features.Sequence) else feature
        labels: list[Any] = []
        if isinstance(feature, tfds.features.FeaturesDict) and "bbox" in feature:
            if "label" in feature:
                labels = [_value(feature["label"], label) for label in value["label"]]
            feature = feature["bbox"]
            value = value["bbox"]
        if isinstance(feature, tfds.features.BBoxFeature):
            rows = np.asarray(value, float).reshape(-1, 4).tolist()
            boxes = [(left, top, right, bottom) for top, left, bottom, right in rows]
            return list(zip(labels or [None] * len(boxes), boxes, strict=True))
    return []


def _value(feature: Any, value: Any) -> Any:
    if hasattr(feature, "encoding_format"):
        return value
    if hasattr(feature, "int2str"):
        return feature.int2str(int(value)) if value >= 0 else None
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _unpack(folder: Path, index: int, content: bytes) -> Path:
    suffix = ".jpg" if content.startswith(b"\xff\xd8") else ".png"
    file = folder / f"{index:06}-{hashlib.sha256(content).hexdigest()[:12]}{suffix}"
    if not file.is_file():
        storage.write_bytes(file, content)
    return file
