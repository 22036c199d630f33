"""Numbers as people type them, with their units."""

import re
import statistics
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from attnjax.errors import InputError, some

_YEARS = "years"
# Each unit's size. `m` is a metre among lengths, and a month among times.
_LENGTHS = {"μm": 0.001, "mm": 1, "cm": 10, "m": 1000, "in": 25.4}
_TIMES = {"days": 1, "weeks": 7, "months": 365.25 / 12, "m": 365.25 / 12, _YEARS: 365.25}
_SCALES = (
    _LENGTHS,
    _TIMES,
    {"mg": 0.001, "g": 1, "kg": 1000, "lb": 453.59237},
    {"mm2": 1, "cm2": 100},
    {"mm3": 0.001, "ml": 1, "l": 1000},
)
_SPELLINGS = {
    "μm": r"[μu]m|microns?|micromet(er|re)s?",
    "mm": r"mm|millimet(er|re)s?",
    "cm": r"cm|centimet(er|re)s?",
    "in": r"in|inch(es)?",
    "days": r"days?",
    "weeks": r"weeks?|wks?",
    "months": r"months?|mos?|mths?",
    _YEARS: r"y|y[/.]?o|yrs?|years?( old)?|jahre?|ans|años|anos|anni",
    "lb": r"lbs?|pounds?",
    "kg": r"kgs?",
    "ml": r"ml|cc|cm3",
}
_OTHER_UNIT = re.compile(r"m|m?g|l|mm[23]|cm2|%|°[cf]?|mmhg|kpa|bpm|hu|iu|px|[a-zμ]+/[a-zμ]+[23]?")
_QUANTITY = re.compile(r"([+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d{1,2})?) ?(.*?)\.?")
_DICOM_AGE = re.compile(r"(\d{3})([dwmy])")
_DICOM_UNITS = {"d": "days", "w": "weeks", "m": "months", "y": _YEARS}
_IN_HEADER = re.compile(r".*[(\[](?:in )?(.+)[)\]]|.+[ _](\S+)")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class Quantity(NamedTuple):
    number: str  # As written.
    unit: str

    @property
    def value(self) -> float:
        return float(self.number.replace(",", "."))

    @property
    def may_be_thousands(self) -> bool:
        return bool(_MAYBE_THOUSANDS.fullmatch(self.number))


def parse(text: str) -> Quantity | None:
    """None unless it is a number, alone or with a known unit. So 4a stays a category."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().replace("−", "-").split())
    if age := _DICOM_AGE.fullmatch(text):
        return Quantity(age[1], _DICOM_UNITS[age[2]])
    if not (match := _QUANTITY.fullmatch(text)):
        return None
    unit = _unit(match[2])
    return Quantity(match[1], unit) if unit or not match[2] else None


def factor(unit: str, to: str) -> float | None:
    """What converts one unit to another; None if they measure different things."""
    if unit == to:
        return 1
    scale = next((scale for scale in _SCALES if unit in scale and to in scale), None)
    return scale[unit] / scale[to] if scale else None


def unit_in(header: str) -> str:
    """Of a header such as `Size (mm)` or `age_months`."""
    match = _IN_HEADER.fullmatch(unicodedata.normalize("NFKC", header).casefold().strip())
    unit = _unit(match[1] or match[2]) if match else ""
    # A last word may as well be an axis, a side or a preposition.
    return "" if match and match[2] in ("y", "l", "m", "g", "in") else unit


def pixel_unit_in(header: str) -> str:
    """Of a pixel's size, in a header such as `Spacing (cm/px)`, `microns_per_pixel` or `MPP`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", header)).casefold()
    if re.search(r"(px|pixels?|dots)[ _]*(/|per(?![a-z]))|\b[dp]pi\b", spaced):
        raise InputError(f"The column {header} counts pixels. Give one pixel's size, in mm.")
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<![a-z])mpp", "μm", spaced))
    lengths = (_unit(word) for word in words if word != "in" and _unit(word) in _LENGTHS)
    return next(lengths, unit_in(header) if unit_in(header) in _LENGTHS else "")


def common_unit(header: str, quantities: Sequence[Quantity]) -> tuple[str, bool]:
    """A column's unit, and whether a number that has none is surely in it."""
    written = Counter(sorted(each.unit for each in quantities if each.unit))
    named = unit_in(header)
    unit = named or (
        _YEARS if _YEARS in written else max(written, key=written.__getitem__, default="")
    )
    if foreign := [other for other in written if factor(other, unit) is None]:
        raise InputError(f"{header} mixes {unit} with {some(foreign)}. Write it in one unit.")
    if named or unit in ("", _YEARS):
        return unit, True
    bare = [abs(each.value) for each in quantities if not each.unit]
    if len(written) > 1 or len(bare) <= written[unit]:
        return unit, len(written) == 1
    # A unit on a few numbers may mark the exceptions: 45, 61, 18 months.
    usual = statistics.median(abs(each.value) for each in quantities if each.unit)
    return unit, unit not in _TIMES and usual / 2 <= statistics.median(bare) <= usual * 2


def _unit(text: str) -> str:
    names = (name for name, pattern in _SPELLINGS.items() if re.fullmatch(pattern, text))
    return next(names, text if _OTHER_UNIT.fullmatch(text) else "")
