import dataclasses
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from attnjax import InputError
from attnjax.data.records import Record
from attnjax.review.corrections import ConflictError, Journal, Verdict

RECORD = Record(
    path=Path("a.png"), name="ä.png", digest="d", identity="d", width=9, height=9, label="x"
)
FIRST, SECOND = Verdict("x", ((1, 2, 3, 4),)), Verdict("y", left_out=True)


def append(file, verdict, seen, record=RECORD, edit=None):
    return Journal(file).append(record, verdict, reviewer="A", edit=edit or f"{seen}", seen=seen)


def test_a_write_cut_at_any_byte_loses_nothing_that_was_saved(tmp_path):
    append(file := tmp_path / "corrections.jsonl", FIRST, 0)
    saved = len(file.read_bytes())
    append(file, SECOND, 1)
    whole = file.read_bytes()
    for length in range(saved - 1, len(whole) - 1):
        file.write_bytes(whole[:length])
        assert Journal(file).latest()[RECORD.digest].verdict == FIRST
        append(file, None, 1)
        assert [bool(json.loads(line)["verdict"]) for line in file.open()] == [True, False]


def test_of_writers_who_saw_the_same_one_wins(tmp_path):
    def write(number):
        record = dataclasses.replace(RECORD, name=f"{number}.png", digest=f"{number % 4}")
        try:
            return append(tmp_path / "corrections.jsonl", FIRST, 0, record, f"edit {number}").edit
        except ConflictError:
            return None

    winners = set(ThreadPoolExecutor(8).map(write, range(16))) - {None}
    assert len(winners) == 4
    assert {c.edit for c in Journal(tmp_path / "corrections.jsonl").latest().values()} == winners


@pytest.mark.parametrize(
    ("line", "message"),
    [("{}", "line 2 is damaged"), ("[1", "line 2"), ('{"format_version": 9}', "format version 9")],
)
def test_a_damaged_or_newer_line_is_named(tmp_path, line, message):
    append(file := tmp_path / "corrections.jsonl", FIRST, 0)
    file.write_text(f"{file.read_text()}{line}\n")
    with pytest.raises(InputError, match=message):
        Journal(file).latest()
