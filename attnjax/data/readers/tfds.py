"""tensorflow-datasets without TensorFlow. Images are unpacked once, as stored, into the cache."""

import hashlib
import os
import re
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
    root, annotations = cache.folder("tfds") / builder.info.name, []
    for name, examples in sources.items():
        split = tree.split_named(name)
        if split is None and len(sources) > 1:
            raise InputError(f"{source} has the split {name}; attnjax knows train, val and test.")
        for index, example in enumerate(grain.MapDataset.source(examples)):
            row = {role: _value(features[key], example[key]) for role, key in roles.items()}
            plain = [k for k in features if k not in roles.values() and k not in undecoded]
            shared: dict[str, Any] = {
                "image": _unpack(root / name, index, row["image"]),
                "source": f"{source}, {name} example {index}",
                "masks": (_unpack(root / "masks" / name, index, row["mask"]),)
                if "mask" in row
                else (),
                "group": row.get("group"),
                "split": split,
                "metadata": {
                    k: str(_value(features[k], example[k]))
                    for k in plain
                    if features[k].shape == ()
                },
            }
            for label, box in _objects(tfds, features, example) or [(None, None)]:
                label = row.get("label", label)
                annotations.append(Annotation(label=label, box=box, in_fractions=True, **shared))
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
    roles: dict[str, str] = {
        role: keys[named[role]] for role in ("image", "label", "group", "mask") if role in named
    }
    for role, kind in (("image", tfds.features.Image), ("label", tfds.features.ClassLabel)):
        candidates = [
            key for key in keys if isinstance(features[key], kind) and key != roles.get("mask")
        ]
        if (
            roles.get(role) not in candidates
            and role not in config.columns
            and len(candidates) == 1
        ):
            roles[role] = candidates[0]
    if "image" not in roles:
        raise InputError(f"Which of {', '.join(keys)} is the image? Set config.data.columns.image.")
    return roles


def _objects(tfds: Any, features: Any, example: dict[str, Any]) -> list[tuple[Any, Any]]:
    """Labels and boxes, from one BBox, a sequence of them, or a sequence of objects with one."""
    for key in features:
        feature, value = features[key], example[key]
        feature = feature.feature if isinstance(feature, tfds.features.Sequence) else feature
        labels: list[Any] = []
        if isinstance(feature, tfds.features.FeaturesDict) and "bbox" in feature:
            if "label" in feature:
                labels = [_value(feature["label"], label) for label in value["label"]]
            feature, value = feature["bbox"], value["bbox"]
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
