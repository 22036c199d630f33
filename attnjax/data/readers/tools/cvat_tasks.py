"""CVAT's tasks: which of them are groups, and which frames on disk belong to each."""

import itertools
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from attnjax.data.files.tree import casefold
from attnjax.data.readers.reading import Context
from attnjax.data.readers.tools import markup
from attnjax.errors import InputError, flag, some

TASK = "task"  # As a value of data.columns.group.
_FRAME = re.compile(r"frame_(\d+)")
_PATIENT = re.compile(r"(p|pt|pat|patient|case|sub|subj|subject|study|exam|video)[ _#-]*\d+.*")
_BATCH = re.compile(r"(.*[ _-])?(batch|part|round|chunk|train|val|test)([ _-].*|\d*)")
_MANY_TASKS = 5
_MOST_OF_A_PATIENT = 50


class Task(NamedTuple):
    id: str
    name: str = ""
    subset: str = ""
    is_video: bool = False
    size: tuple[float, float] | None = None
    start: int = 0
    step: int = 1
    frames: int | None = None


def declared(root: Any) -> dict[str, Task]:
    """By id. An export of one job counts as a task."""
    tasks = {}
    for entry in root.findall("meta//task") or root.findall("meta/job"):
        size = entry.find("original_size")
        size = root.find("meta/original_size") if size is None else size
        start = int(entry.findtext("start_frame") or 0)
        stop = entry.findtext("stop_frame")
        step = re.search(r"step=([1-9]\d*)", entry.findtext("frame_filter") or "")
        stride = int(step[1]) if step else 1
        count = entry.findtext("size")
        task = Task(
            entry.findtext("id") or "",
            entry.findtext("source") or entry.findtext("name") or "",
            entry.findtext("subset") or "",
            entry.findtext("mode") == "interpolation",
            None if size is None else markup.size(size.findtext("width"), size.findtext("height")),
            start,
            stride,
            int(count) if count else len(range(start, int(stop) + 1, stride)) if stop else None,
        )
        tasks[task.id] = task
    return tasks


def groups(
    context: Context, file: Path, tasks: Collection[Task], images: Counter[str], labels: set[str]
) -> dict[str, str]:
    """By id, the group of each task that is one. `images` counts the images of each."""
    named = context.columns.get("group")
    if named not in (None, TASK) or context.config.group_pattern:
        return {}
    grouped = [task for task in tasks if task.is_video or named]
    if not named:
        stills = [task for task in tasks if not task.is_video and images[task.id]]
        grouped += stills if _are_patients(context, file, stills, images, labels) else []
    # Recorders give many videos one name. Only a later start shows that a video was cut in parts.
    cut = {task.name for task in tasks if task.is_video and task.start and task.name}
    if grouped:
        message = "The images of one CVAT task, such as a video's frames, are one group."
        context.inform("task_groups", message, about=file)
    return {
        task.id: task.name
        if task.name in cut
        else f"{task.name or context.folder.name(file)} (task {task.id or 1})"
        for task in grouped
    }


def frames_on_disk(context: Context, file: Path, subset: str, others: set[str]) -> dict[int, Path]:
    """A subset's frames, by number. `others` are the file's other subsets."""
    folder = context.folder
    found = defaultdict[Path, dict[int, Path]](dict)
    is_apart = file.parent != folder.root and folder.is_mask_folder(folder.parents(file))
    top = file.parents[1] if is_apart else file.parent
    for picture in folder.pictures:
        match = _FRAME.fullmatch(picture.stem) if picture.is_relative_to(top) else None
        if match and not folder.is_mask(picture) and casefold(picture.parent.name) not in others:
            found[picture.parent][int(match[1])] = picture
    places = list(found)
    for name in (subset or "default", file.stem):
        named = [p for p in places if casefold(name) in map(casefold, p.relative_to(top).parts)]
        places = named or places
    places = [place for place in places if place in (top, top / "images")] or places
    if len(places) > 1:
        raise InputError(
            f"{file}: its frames may be those in any of {some(map(folder.name, places))}. "
            "Put it beside the folder of its own frames."
        )
    return found[places[0]] if places else {}


def owners(
    tasks: Sequence[Task], tracked: Mapping[int, Task], numbers: Collection[int]
) -> dict[int, Task]:
    """The task of each frame of one subset, where that is sure. Its tasks are numbered on."""
    spans = {}
    offset = 0
    for task in itertools.takewhile(lambda task: task.frames is not None, tasks):
        end = offset + task.start + task.step * (task.frames or 0)
        spans[task] = range(offset + task.start, end)
        offset = end
    if len(spans) < len(tasks) or any(n not in spans.get(t, ()) for n, t in tracked.items()):
        # The lengths are not given, so only the tracks tell where one task ends.
        spans = {}
        last = max(numbers, default=0)
        for task in tasks:
            own = [number for number, owner in tracked.items() if owner == task]
            own += [0] * (task == tasks[0]) + [last] * (task == tasks[-1])
            spans[task] = range(min(own, default=0), max(own, default=-1) + 1)
    return {n: task for task, span in spans.items() for n in numbers if n in span} | dict(tracked)


def _are_patients(
    context: Context, file: Path, tasks: Sequence[Task], images: Counter[str], labels: set[str]
) -> bool:
    """A task of still images may as well be a batch of unrelated ones."""
    names = [casefold(task.name) for task in tasks]
    if len(tasks) > 1 and all(map(_PATIENT.fullmatch, names)):
        return True
    if len(tasks) <= len({task.subset for task in tasks}):
        return False
    each = flag("data.columns.group", TASK)
    none = flag("data.columns.group", "")
    is_large = statistics.median(images[task.id] for task in tasks) > _MOST_OF_A_PATIENT
    if is_large or all(name in labels or _BATCH.fullmatch(name) for name in names):
        message = f"CVAT's tasks are read as batches. If each is one patient, add {each}"
        context.inform("task_groups", message, about=file)
        return False
    if len(tasks) < _MANY_TASKS:
        context.refuse(
            "task_groups",
            "CVAT's tasks may be patients, or batches of unrelated images. Say which.",
            f"Patients: {each}",
            f"Batches: {none}",
            about=file,
        )
    return len(tasks) >= _MANY_TASKS
