"""What the names of classes say: which are one class, which hold several, which mean none."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Collection, Mapping

from attnjax.data.files.tree import casefold

_DASHES = dict.fromkeys(map(ord, "‐‑‒–—−"), "-")
_ACCENT = re.compile(r"(?<=[a-z])[\u0300-\u036f]+")
_INVISIBLE = re.compile(r"[\u00ad\u200b-\u200f\u2060\ufeff]|(?<=\w)['’](?=\w)|^'|(?<=\w\w)'$")
# Punctuation that only parts words. A minus sign and a decimal point mean something.
_GAP = re.compile(r"(?<=\w)-(?=\w)| - |[.,](?!\d)|(?<=[a-z])[.,]|[_:!\"“”()\[\]]")
_ROMAN = re.compile(r"[ivx]+")

_PLAIN = re.compile(
    r"(normal|healthy|negative)(controls?|cases?|images?|frames?)?|controls?|neg|unremarkable"
    r"|normale|negati(v|vo|f)|gesund|sain|sano"
    r"|(no|without)(finding|lesion|disease|abnormalit(y|ie)|patholog(y|ie)|anomal(y|ie))s?"
    r"|(normal|healthy)(clean)?(mucosa|tissue|skin|lungs?|colon|cecum|pylorus|zline|eyes?|fundus)"
)
# Beside no other negative class, as in sets of tumours by type or of retinopathy by grade.
_ALONE = re.compile(r"no(tumou?rs?|dr)")
_OPPOSITES = {"no": "yes", "absent": "present", "false": "true"}
_NEGATION = re.compile(r"(?:non|not|no|without) (.+)|(.+) (?:free|absent)")
# Words that part one kind of a disease from another: non-Hodgkin is a lymphoma too, and
# non-benign is worse than benign.
_SUBTYPE = re.compile(
    r".* .*|hodgkin.*|invasive|erosive|proliferative|seminoma|mass|melanocytic|.*(iz|is)ing"
    r"|benign"
)
_DOUBTFUL = re.compile(
    r"(normal|healthy|negative|controls?) .+|.+ (normal|healthy|controls?)|\d+ ?(normal|healthy)"
    r"|non(cancer|tumou?r|lesion|disease).*|none|nothing|background|nad|wnl"
)

_LIST = re.compile(r"\[(.*)\]")
_SURE_SEPARATORS = ("|", ";", "\n")
_SEPARATORS = (",", "&", "+", "/", " and ", " ")  # These occur within one class's name too.


@functools.lru_cache(2**16)
def key(name: str) -> str:
    """What all spellings of a name share, whatever their case, accents and punctuation."""
    parts = _words(name).split()
    joined = parts[:1]
    for before, word in itertools.pairwise(parts):
        # 1-5 is not 15, nor is I-II the same as III.
        are_digits = before[-1].isdigit() and word[0].isdigit()
        are_numerals = _ROMAN.fullmatch(before) and _ROMAN.match(word)
        joined += ["-", word] if are_digits or are_numerals else [word]
    return "".join(joined) or casefold(name)


def commonest(counts: Mapping[str, int]) -> dict[str, str]:
    """By key, each name's commonest spelling."""
    return {key(name): name for name in sorted(counts, key=lambda name: (counts[name], name))}


def is_plainly_negative(name: str) -> bool:
    """Whether it means "no finding" whatever the other classes are."""
    return bool(_PLAIN.fullmatch(key(name)))


def negative(classes: Collection[str]) -> tuple[str, ...]:
    """Those that surely mean "no finding", going by their names."""
    if plain := tuple(filter(is_plainly_negative, classes)):
        return plain
    if len(classes) == 2:
        for name, other in itertools.permutations(classes):
            if _denies(name, other):
                return (name,)
    alone = (name for name in classes if _ALONE.fullmatch(key(name)))
    return tuple(name for name in alone if key(name)[2:] not in map(key, classes))


def may_be_negative(name: str, classes: Collection[str]) -> bool:
    others = {key(other) for other in classes if other != name}
    return bool(
        _NEGATION.fullmatch(_words(name))
        or _DOUBTFUL.fullmatch(_words(name))
        or re.sub("^(non|not|no)", "", key(name)) in others
        or re.sub("neg(?=ative$)ative", "positive", key(name)) in others
    )


def several_findings(
    written: Collection[str], known: Collection[str] = ()
) -> dict[str, tuple[str, list[str]]]:
    """Each label that lists findings, with its separator and its parts.

    `known` are names that the user or a model gave. Each of them is one class.
    """
    whole = set(map(key, known))
    alone = whole | set(map(key, written))
    labels = [label for label in written if key(label) not in whole]
    used = [*_SURE_SEPARATORS, *(s for s in _SEPARATORS if _parts_findings(s, labels, alone))]
    found = {}
    for label in written:
        listed = _LIST.fullmatch(label)
        if listed and casefold(label) not in map(casefold, known):
            quoted = re.findall(r"""(['"])(.+?)\1""", listed[1])
            found[label] = ",", [part for _, part in quoted] or _split(listed[1], ",")
        elif key(label) not in whole:
            # A bar may end a list of one. A plus at the end belongs to the name.
            marks = (s for s in used if s in label and len(_split(label, s)) > (s in _SEPARATORS))
            if separator := next(marks, None):
                found[label] = separator, _split(label, separator)
    return found


def _words(name: str) -> str:
    plain = _ACCENT.sub("", unicodedata.normalize("NFKD", casefold(name)).casefold())
    return " ".join(_GAP.sub(" ", _INVISIBLE.sub("", plain.translate(_DASHES))).split())


def _denies(name: str, other: str) -> bool:
    """Whether it is no-X, beside an X that is a finding."""
    if _OPPOSITES.get(key(name)) == key(other):
        return True
    denied = _words(other).removeprefix("with ")
    forms = ["no{}", "without{}", "{}free"]
    if not _SUBTYPE.fullmatch(denied):
        forms += ["non{}", "not{}"]
    return key(name) in (form.format(key(denied)) for form in forms)


def _parts_findings(separator: str, labels: Collection[str], alone: set[str]) -> bool:
    """Whether it joins names that are labels by themselves, or that come in several orders."""
    orders: dict[frozenset[str], list[str]] = {}
    for label in (label for label in labels if not _LIST.fullmatch(label)):
        parts = list(map(key, _split(label, separator)))
        if len(parts) < 2:
            continue
        # A space, or a mark between numbers, as in Gleason's 3+4, needs the most evidence.
        is_weak = separator == " " or any(part[0].isdigit() for part in parts)
        if (all if is_weak else any)(part in alone for part in parts):
            return True
        if not is_weak and orders.setdefault(frozenset(parts), parts) != parts:
            return True
    return False


def _split(label: str, separator: str) -> list[str]:
    return [part.strip() for part in label.split(separator) if part.strip()]
