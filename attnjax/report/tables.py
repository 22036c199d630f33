"""Tables of text as Markdown and LaTeX. The first row is the header, and every cell is escaped."""

import re

Table = list[list[str]]

_LATEX = {"\\": r"\textbackslash{}", "~": r"\~{}", "^": r"\^{}", "±": r"$\pm$", "[": "{[}"}
_LATEX |= {sign: f"${sign}$" for sign in "<>|*"} | {sign: f"\\{sign}" for sign in "&%$#_{}"}


def as_text(text: str) -> str:
    """For Markdown, in which a class's name could otherwise be a link or a tag."""
    return re.sub(r"[\\|<>*`\[\]&$]", r"\\\g<0>", " ".join(text.split()))


def markdown(caption: str, table: Table) -> str:
    head, *body = [list(map(as_text, row)) for row in table]
    lines = (f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *body])
    return "\n".join([caption, "", *lines])


def latex(caption: str, table: Table) -> str:
    escapes = str.maketrans(_LATEX)
    head, *body = (" & ".join(cell.translate(escapes) for cell in row) + r" \\" for row in table)
    return "\n".join(
        [
            rf"\begin{{table}}\centering\caption{{{caption.translate(escapes)}}}",
            rf"\begin{{tabular}}{{l{'c' * (len(table[0]) - 1)}}}\hline",
            head + r"\hline",
            *body,
            "\\hline\\end{tabular}\\end{table}\n",
        ]
    )
