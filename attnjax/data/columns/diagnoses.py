"""The names of classes whose severity is known. Only a whole name counts, in any spelling."""

from collections.abc import Callable, Collection

from attnjax.data.columns import class_names

_SEVERE = """
    malignant, malignancy, malign, cancer, cancerous, cancer positive, carcinoma, adenocarcinoma,
    carcinoma in situ, invasive carcinoma, metastasis, metastases, metastatic, sarcoma,
    osteosarcoma, lymphoma, leukemia, leukaemia, glioma, glioblastoma, gbm, gist,
    melanoma, mel, malignant melanoma, nodular melanoma, superficial spreading melanoma,
    melanoma in situ, lentigo maligna melanoma, basal cell carcinoma, bcc, akiec,
    squamous cell carcinoma, scc, oscc, oral cancer, breast cancer, dcis, idc, ilc,
    ductal carcinoma in situ, invasive ductal carcinoma, invasive lobular carcinoma,
    lung cancer, non-small cell lung cancer, nsclc, small cell lung cancer, sclc,
    non-small cell carcinoma, small cell carcinoma, large cell carcinoma,
    hepatocellular carcinoma, hcc, colorectal cancer, gastric cancer,
    severe, severe dr, severe npdr, proliferative dr, proliferate dr, pdr
"""
_NOT_SEVERE = """
    benign, non-malignant, non-cancer, non-cancerous, no cancer, cancer negative, cancer free,
    non-neoplastic, no tumor, no tumour, cyst, lipoma, fibroma, fibroadenoma, hemangioma,
    haemangioma, chondroblastoma, pseudolymphoma, polyp, hyperplastic, inflammation,
    nevus, naevus, nevi, nv, melanocytic nevus, melanocytic nevi, seborrheic keratosis,
    seborrhoeic keratosis, benign keratosis, bkl, dermatofibroma, df, vasc,
    no dr, mild, mild dr, mild npdr, moderate, moderate dr, moderate npdr
"""
# Grades by name, from the least severe.
_GRADES = (
    "none, no dr",
    "mild, mild dr, mild npdr",
    "moderate, moderate dr, moderate npdr",
    "severe, severe dr, severe npdr",
    "proliferative, proliferative dr, proliferate dr, pdr",
)


def is_severe(name: str) -> bool:
    return _is_among(name, _SEVERE)


def is_mild(name: str) -> bool:
    """Whether it is known not to be severe."""
    return _is_among(name, _NOT_SEVERE) or class_names.is_plainly_negative(name)


def is_known(name: str) -> bool:
    return is_severe(name) or is_mild(name)


def grades_in_order(names: Collection[str]) -> tuple[str, ...]:
    """From least to most severe. Empty unless all are grades, such as mild and moderate."""
    return _sorted(names, _grade)


def in_order(names: Collection[str], negative: Collection[str]) -> tuple[str, ...]:
    """From least to most severe. Empty unless the place of each is known."""

    def place(name: str) -> int | None:
        if name in negative:
            return 0
        return 1 + is_severe(name) if is_known(name) else None

    return grades_in_order(names) or _sorted(names, place)


def _sorted(names: Collection[str], place: Callable[[str], int | None]) -> tuple[str, ...]:
    """Empty unless each name has a place of its own."""
    is_complete = len(set(map(place, names)) - {None}) == len(names)
    return tuple(sorted(names, key=lambda name: place(name) or 0)) if is_complete else ()


def _grade(name: str) -> int | None:
    if class_names.is_plainly_negative(name):
        return 0
    return next((at for at, listed in enumerate(_GRADES) if _is_among(name, listed)), None)


def _is_among(name: str, listed: str) -> bool:
    key = class_names.key(name)
    return not {key, key.removesuffix("s")}.isdisjoint(map(class_names.key, listed.split(",")))
