"""What the columns of a table mean, going by their headers and their values."""

import re
from collections.abc import Mapping

from attnjax.data.files.tree import casefold
from attnjax.errors import InputError, suggestion


def _ids(*nouns: str) -> list[str]:
    """The headers of a column that identifies such things."""
    endings = ("id", "no", "nr", "num", "number", "nummer", "code", "uid", "key", "identifier")
    return [form for noun in nouns for form in (*(noun + end for end in endings), f"id{noun}")]


_PEOPLE = ("patient", "subject", "participant", "person", "paciente", "animal")
_PATIENT_HEADERS = [
    *_ids(*_PEOPLE, "pat", "pt", "subj", "patienten", "nhs", "medicalrecord"),
    *_PEOPLE,
    *("pid", "mrn", "patientname", "patientindex", "anonid", "pseudonym"),
]
# What belongs to one patient, the largest first.
_PART_HEADERS = [
    *(form for noun in ("video", "case") for form in (*_ids(noun), noun)),
    *_ids("study", "studyinstance", "exam", "accession", "series", "seriesinstance", "lesion"),
    "slideid",
]
# For each role, the headers that fill it, best first, in lower case without punctuation.
_HEADERS = {
    "image": "image imagepath filepath path filename file imagefile imagefilename imagename "
    "img imgpath imgname fname imageid",
    "label": "label class classname classlabel findingclass labels category diagnosis dx grade "
    "target finding choice",
    "exam": "exam",
    "group": " ".join(["group groupid", *_PATIENT_HEADERS, *_PART_HEADERS]),
    "split": "split subset set partition",
    "mask": "mask maskpath maskfile maskfilename segmentation",
    "annotator": "annotator annotatorid rater raterid reader readerid clinician grader",
    "xmin": "xmin x1 left bboxxmin x bboxx",
    "ymin": "ymin y1 top bboxymin y bboxy",
    "xmax": "xmax x2 right bboxxmax",
    "ymax": "ymax y2 bottom bboxymax",
    "x3": "x3",
    "y3": "y3",
    "x4": "x4",
    "y4": "y4",
    "x_center": "xcenter xcentre centerx centrex cx",
    "y_center": "ycenter ycentre centery centrey cy",
    "width": "bboxwidth boxwidth bboxw w width",
    "height": "bboxheight boxheight bboxh h height",
    "pixel_mm": " ".join(
        form.format(unit)
        for unit in ("mm", "cm", "um", "μm")
        for form in ("pixel{}", "pixelsize{}", "pixelspacing{}", "{}perpixel")
    ),
    "image_width": "imagewidth imgwidth",
    "image_height": "imageheight imgheight",
}
_LABEL_ENDING = re.compile(
    r".*(label|class|classification|diagnos[ie]s|pathology|histology|finding|groundtruth)s?\d*"
)
_CIRCUMSTANCE = re.compile(
    r"(patient)?(age|sex|gender)|male|female|smok(er|ing)|site|hospital|cent(er|re)|side"
    r"|laterality|view|device|scanner|date|year|fold|folder|batch"
)
_SIDE = re.compile(r"^(left|right)|(left|right)$|(?<![a-z])(left|right|od|os)(?![a-z])")
_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "<na>", "\\n", "-", "–", "—"}
_UNCERTAIN = re.compile(r"[-−–]1([.,]0+)?|\?")
_ON = re.compile(r"1([.,]0+)?(e\+?0+)?|true", re.IGNORECASE)
_OFF = re.compile(r"0([.,]0+)?(e\+?0+)?|false|", re.IGNORECASE)
MOSTLY = 0.6


def roles(header: list[str], columns: Mapping[str, str]) -> dict[str, int]:
    """The position of each role that the header fills. `columns` overrules the usual names."""
    for role in columns.keys() - {*_HEADERS, "sheet"}:
        raise InputError(f"config.data.columns has the role {role}. {suggestion(role, _HEADERS)}")
    keys = list(map(key, header))
    claimed = {key(name) for role, name in columns.items() if role != "sheet"}
    if "+" in columns.get("image", "") and key(columns["image"]) not in keys:
        views = columns["image"].split("+")
        claimed.update(map(key, views))
        columns = {**columns, "image": views[0]}
    found = {}
    for role, usual in _HEADERS.items():
        unclaimed = [name for name in usual.split() if name not in claimed]
        names = [key(columns[role])] if role in columns else unclaimed
        if name := next((name for name in names if name and name in keys), None):
            found[role] = keys.index(name)
    if "width" not in found and "height" not in columns:  # Alone, H may be hypertension.
        found.pop("height", None)
    return found


def key(header: str) -> str:
    return re.sub(r"[\W_]|\((px|pixels?)\)", "", casefold(header))


def is_usual(header: str, role: str) -> bool:
    return key(header) in _HEADERS[role].split()


def may_be_label(header: str) -> bool:
    return is_usual(header, "label") or bool(_LABEL_ENDING.fullmatch(key(header)))


def is_circumstance(header: str) -> bool:
    """Whether it tells of the patient or of how the image was taken, and so of no finding."""
    return bool(_CIRCUMSTANCE.fullmatch(key(header))) or is_usual(header, "group")


def side(header: str) -> str:
    """The side of the body that it names, if any."""
    match = _SIDE.search(casefold(header))
    return match[0] if match else ""


def is_patient(header: str) -> bool:
    """Whether it names the patient, after any words such as `anonymised`."""
    return key(header) in _PATIENT_HEADERS or key(header).endswith(tuple(_ids(*_PEOPLE[:3])))


def is_blank(cell: str) -> bool:
    return cell.lower() in _BLANKS


def is_on(cell: str) -> bool:
    return bool(_ON.fullmatch(cell))


def is_switch(cell: str) -> bool:
    return is_on(cell) or bool(_OFF.fullmatch(cell))


def is_uncertain(cell: str) -> bool:
    """In a finding's column, as CheXpert writes it."""
    return is_blank(cell) or bool(_UNCERTAIN.fullmatch(cell))
