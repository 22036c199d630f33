import html
import re

from attnjax.errors import listed

LETTERED = {3: "abc", 5: "ab", 6: "abc", 8: "abc", 9: "abc", 12: "abcdefg", 18: "abcdef"}
LETTERED |= {20: "abc", 23: "ab", 27: "abc"}
TRIPOD = {f"{item}{letter}" for item in range(1, 28) for letter in LETTERED.get(item, [""])}
CLAIM = {str(item) for item in range(1, 45)}


def test_every_item_is_listed_and_every_place_exists(each_run):
    folder = each_run[1].workdir
    parts = (folder / "checklist.md").read_text().split("\n## ")[1:]
    answered, left = (
        [line[2:-2].split(" | ") for line in part.splitlines()[4:] if line] for part in parts
    )
    for column, items in enumerate((CLAIM, TRIPOD)):
        assert {n for row in answered + left for n in row[column].split(", ") if n} == items
    assert {"Reference standard", "Eligibility"} <= {row[2] for row in left}
    page = html.unescape((folder / "report.html").read_text())
    headings = re.findall(r"<(?:h2|h3|summary|b)>([^<]+?)\.?<", page)
    places = {place for row in answered for place in row[4].split("; ")}
    lost = [place for place in places if place not in headings and not (folder / place).is_file()]
    assert len(places) > 10 and not lost, listed(lost)
