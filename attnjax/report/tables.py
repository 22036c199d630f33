"""Tables of text as Markdown and LaTeX. The first row is the header, and every cell is escaped."""

import re
import unicodedata

Table = list[list[str]]

_LATEX = {"\\": r"\textbackslash{}", "~": r"\~{}", "^": r"\^{}", "±": r"$\pm$", "[": "{[}"}
_LATEX |= {sign: f"${sign}$" for sign in "<>|*"} | {sign: f"\\{sign}" for sign in "&%$#_{}"}
# pdfLaTeX knows none of these as text.
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho varsigma "
    "sigma tau upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_SYMBOLS = "geq leq geq leq geq leq neq approx sim infty times cdot to leftarrow uparrow downarrow"
_COMMANDS = dict(zip("αβγδεζηθικλμνξπρςστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK.split(), strict=True))
_COMMANDS |= dict(zip("≥≤⩾⩽≧≦≠≈∼∞×·→←↑↓", _SYMBOLS.split(), strict=True)) | {"∆": "Delta"}
_LATEX |= {sign: f"$\\{command}$" for sign, command in _COMMANDS.items()}
_LATEX |= dict(zip("οΑΒΕΖΗΙΚΜΝΟΡΤΧ⁄′´", "oABEZHIKMNOPTX/''", strict=True)) | {"−": "$-$"}
_WIDEST = 70  # The characters in a row that a page holds at the usual size.
_SCRIPTS = {"<super>": "textsuperscript", "<sub>": "textsubscript"}


def as_text(text: str) -> str:
    """For Markdown, in which a class's name could otherwise be a link or a tag."""
    return re.sub(r"[\\|<>*`\[\]&$]", r"\\\g<0>", " ".join(text.split()))


def markdown(caption: str, table: Table) -> str:
    head, *body = [list(map(as_text, row)) for row in table]
    lines = (f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *body])
    return "\n".join([caption, "", *lines])


def latex(caption: str, table: Table) -> str:
    head, *body = (" & ".join(map(_as_latex, row)) + r" \\" for row in table)
    widths = (max(map(len, column)) for column in zip(*table, strict=True))
    is_wide = sum(widths) > _WIDEST
    size = r"\footnotesize" * is_wide
    first = r"p{0.3\linewidth}" if is_wide else "l"  # So that long titles wrap.
    return "\n".join(
        [
            rf"\begin{{table}}\centering\caption{{{_as_latex(caption)}}}",
            rf"{size}\begin{{tabular}}{{{first}{'c' * (len(table[0]) - 1)}}}\hline",
            head + r"\hline",
            *body,
            "\\hline\\end{tabular}\\end{table}\n",
        ]
    )


def _as_latex(text: str) -> str:
    return "".join(map(_sign_as_latex, unicodedata.normalize("NFC", " ".join(text.split()))))


def _sign_as_latex(sign: str) -> str:
    if sign in _LATEX:
        return _LATEX[sign]
    letter = unicodedata.normalize("NFD", sign)[0]  # Without its accent.
    if letter != sign and unicodedata.name(letter, "").startswith("GREEK"):
        return rf"\'{{{_sign_as_latex(letter)}}}"
    if (plain := unicodedata.normalize("NFKC", sign)) == sign:  # Unlike ², µ or Ⅳ.
        return sign
    script = _SCRIPTS.get(unicodedata.decomposition(sign).partition(" ")[0])
    return rf"\{script}{{{_as_latex(plain)}}}" if script else _as_latex(plain)
