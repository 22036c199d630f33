"""The command line: parses arguments and prints errors."""

import argparse
import atexit
import gc
import os
import shlex
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

import attnjax
from attnjax.config import Config, DataConfig, applicability, recipes
from attnjax.config.flags import overridden
from attnjax.config.resolution import require_cross_validation
from attnjax.errors import InputError, flag
from attnjax.runtime import console, storage

Overrides = list[tuple[str, str]]
Command = Callable[[argparse.Namespace, Overrides], int]
_ANY_FIELD = (
    "Set any config field with --config.SECTION.FIELD=VALUE, such as --config.data.path=my_data."
)


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit code."""
    arguments = None
    try:
        overrides, rest = _split_overrides(sys.argv[1:] if argv is None else argv)
        arguments = _parser().parse_args(rest)
        if overrides and arguments.command in (_predict, _export, _serve):
            raise InputError("This command takes no --config flags: the model holds its settings.")
        return arguments.command(arguments, overrides)
    except InputError as error:
        message = f"Error: {error}"
        code = 2
    except OSError as error:
        message = f"Error: {error.filename or 'a file'}: {error.strerror or error}."
        code = 2
    except KeyboardInterrupt as stop:
        message = str(stop) or "Stopped."
        code = 128 + getattr(stop, "number", 2)
    except Exception:
        if not _is_distributed(arguments):
            raise
        message = f"{traceback.format_exc()}If another process has died, restart all to resume."
        code = 1
    print(console.printable(message), file=sys.stderr, flush=True)
    if _is_distributed(arguments):  # An orderly exit would wait for the other processes.
        os._exit(code)
    return code


def _train(arguments: argparse.Namespace, overrides: Overrides) -> int:
    config = _training_config(arguments.config, overrides)
    _tune()
    if _is_distributed(arguments):
        from attnjax.runtime import hosts

        hosts.connect(arguments.coordinator, arguments.process_count, arguments.process_id)
    elif not (arguments.workdir and Path(arguments.workdir, "config.json").expanduser().is_file()):
        # A begun run must resume by its own command, and one of several hosts may lack the weights.
        _refuse_inert_when_solved(config, arguments.config, overrides)
    attnjax.train(config, arguments.workdir)
    return 0


def _check(arguments: argparse.Namespace, overrides: Overrides) -> int:
    recipe = arguments.config or "best"
    config = _training_config(recipe, overrides)
    _refuse_inert_when_solved(config, recipe, overrides)
    require_cross_validation(config.data, bool(config.model.members))
    summary = attnjax.check(arguments.data, config, out=arguments.out)
    if arguments.json:
        storage.write_json(Path(arguments.json).expanduser(), summary)
    flags = dict(overrides) | {"data.path": arguments.data}
    needs_boxes = config.train.map_weight and config.train.require_boxes
    if needs_boxes and not summary["boxes"] + summary["masks"]:
        flags["train.map_weight"] = "0"
        flags.pop("train.map_loss", None)
    command = ["attnjax", "train", f"--config={shlex.quote(recipe)}"]
    command += [flag(name, value) for name, value in flags.items()]
    faulty = any(finding["severity"] == "error" for finding in summary["findings"])
    console.say(
        f"\n{'Mend the errors above, then train' if faulty else 'Train'} with:\n{' '.join(command)}"
    )
    return int(faulty)


def _training_config(recipe: str, overrides: Overrides) -> Config:
    config = overridden(attnjax.get_config(recipe), overrides)
    applicability.refuse(dict(overrides), applicability.inert_in_training(config))
    return config


def _refuse_inert_when_solved(config: Config, recipe: str, overrides: Overrides) -> None:
    inert = applicability.inert_when_solved(config, attnjax.get_config(recipe))
    if not (config.model.members and inert.keys() & dict(overrides).keys()):
        return
    from attnjax.nn import factory

    settings, backbone = factory.settle(config)
    if settings.architecture.weights == "random" or settings.architecture.frozen >= backbone.frozen:
        inert.pop("model.frozen")  # Without the flag, no more would be frozen.
    if settings.architecture.members:
        applicability.refuse(dict(overrides), inert)


def _evaluate(arguments: argparse.Namespace, overrides: Overrides) -> int:
    _tune()
    attnjax.evaluate(
        arguments.run,
        _other_data(arguments, overrides),
        split=arguments.split,
        out=arguments.out,
        by=arguments.by,
        shareable=arguments.shareable,
        against=arguments.against,
        prevalence=arguments.prevalence,
        reader=arguments.reader,
        width=arguments.width,
    )
    return 0


def _adapt(arguments: argparse.Namespace, overrides: Overrides) -> int:
    _tune()
    data = _other_data(arguments, overrides) or ""
    attnjax.adapt(arguments.run, data, arguments.out, unlabelled=arguments.unlabelled)
    return 0


def _other_data(arguments: argparse.Namespace, overrides: Overrides) -> DataConfig | None:
    from attnjax.workflows.other_data import reading_config, refuse_without_data

    overridden(Config(), overrides)  # A misspelt field is told first.
    applicability.refuse(dict(overrides), applicability.inert_for_a_trained_model())
    if not arguments.data:
        refuse_without_data(dict(overrides))
    reading = reading_config(Path(arguments.run).expanduser(), arguments.data)
    return overridden(Config(data=reading), overrides).data if arguments.data else None


def _study(arguments: argparse.Namespace, overrides: Overrides) -> int:
    study = overridden(recipes.get_study(arguments.config), overrides)
    _tune()
    failures = attnjax.study(study, arguments.workdir, job=arguments.job, jobs=arguments.jobs)
    return int(bool(failures))


def _predict(arguments: argparse.Namespace, _: Overrides) -> int:
    _tune()
    options = {"overlays": arguments.overlays, "masks": arguments.masks}
    failures = attnjax.predict(arguments.run, arguments.inputs, arguments.out, **options)
    for file, cause in failures.items():
        print(console.printable(f"Could not read {file}: {cause}"), file=sys.stderr)
    return int(bool(failures))


def _export(arguments: argparse.Namespace, _: Overrides) -> int:
    _tune()
    attnjax.export(arguments.run, arguments.out, int8=arguments.int8)
    return 0


def _serve(arguments: argparse.Namespace, _: Overrides) -> int:
    _tune()
    for name in {"SIGTERM", "SIGHUP"} & set(vars(signal)):  # They end it cleanly, as Ctrl-C does.
        signal.signal(getattr(signal, name), signal.default_int_handler)
    attnjax.serve(arguments.run, arguments.port, open_browser=not arguments.no_browser)
    return 0


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="attnjax", description=attnjax.__doc__)
    parser.add_argument("--version", action="version", version=attnjax.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Command, summary: str, epilog: str | None = None) -> Callable[..., object]:
        name = run.__name__.lstrip("_")
        sub = commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, allow_abbrev=False
        )
        sub.set_defaults(command=run)
        return sub.add_argument

    recipe = "best, fast, tala, tala_guided, guided, guided_resnet, a Python file or a config.json"
    run = "a run folder, or its model/ folder"

    add = command(_train, "Train, evaluate and report. The same command resumes.", _ANY_FIELD)
    add("--config", required=True, help=recipe)
    add("--workdir", help="the run folder (default: runs/<recipe>-<data name>)")
    add("--distributed", action="store_true", help="join the processes of a Slurm job or TPU pod")
    add("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
    add("--process-count", type=int, metavar="N", help="how many processes train together")
    add("--process-id", type=int, metavar="I", help="this one's number, from 0")

    add = command(_check, "See data as training will, and audit it.", _ANY_FIELD)
    add("data", help="a folder, a table, an annotation file, a data.yaml or tfds:NAME")
    add("--config", help=recipe)
    add("--json", metavar="FILE", help="write counts, findings and records here")
    add("--out", default="runs/check", help="the contact sheet's folder (default: %(default)s)")

    add = command(
        _evaluate,
        "Score a model on its own data or on other data.",
        "--config.data flags say how to read --data.",
    )
    add("run", help=run)
    add("--data", help="other data, or the run's own in a new place")
    add("--split", help="train, val, test, cv or all (default: test, or cv if the run has none)")
    add("--out", help="the results' folder (default: a new one in the run's)")
    add("--by", action="append", default=[], metavar="COLUMN", help="tabulate by this column too")
    add("--shareable", action="store_true", help="write no pictures, names or small subgroups")
    add("--against", metavar="RUN", help="compare with this run, on the same images")
    add(
        "--reader",
        action="append",
        default=[],
        metavar="COLUMN",
        help="compare with the grades here",
    )
    add("--prevalence", type=float, metavar="SHARE", help="give the PPV and NPV at this prevalence")
    add("--width", type=float, default=0.1, help="count the test cases for intervals this wide")

    add = command(
        _adapt, "Fit a model to a new site's images.", "--config.data flags say how to read --data."
    )
    add("run", help=run)
    add("--data", required=True, help="the site's images, with or without labels")
    add("--out", required=True, help="a new folder for the adapted run")
    add("--unlabelled", action="store_true", help="use no labels, whatever the folder holds")

    add = command(
        _study,
        "Compare variants over seeds and folds. The same command resumes.",
        "Name the data with --config.base.data.path=DATA.",
    )
    add("--config", required=True, help="guided_attention, tala, best or a Python file")
    add("--workdir", required=True, help="the folder for the runs and the tables")
    add("--jobs", type=int, default=1, metavar="N", help="how many jobs share the runs")
    add("--job", type=int, default=0, metavar="I", help="this one's number, from 0")

    add = command(_predict, "Score images, folders, videos, and tables that list them.")
    add("run", help=run)
    add("inputs", nargs="+", metavar="INPUT")
    add("--out", default="predictions", help="the results' folder (default: %(default)s)")
    add("--overlays", action="store_true", help="save each image with its attention and outline")
    add("--masks", action="store_true", help="save each lesion's mask, and lesions.json for COCO")

    add = command(_export, "Write a model as ONNX.")
    add("run", help=run)
    add("--out", default="model.onnx", help="the file (default: %(default)s)")
    add("--int8", action="store_true", help="a smaller file, if the run's results stay put in it")

    add = command(_serve, "Open a local page to try the model, correct it and retrain.")
    add("run", help=run)
    add("--port", type=int, metavar="N", help="default: the run's last one, or else 8642")
    add("--no-browser", action="store_true", help="only print the link")
    return parser


def _split_overrides(argv: Sequence[str]) -> tuple[Overrides, list[str]]:
    overrides = []
    rest = []
    words = list(argv)
    while words:
        word = words.pop(0)
        if not word.startswith("--config."):
            rest.append(word)
            continue
        name, equals, value = word.removeprefix("--config.").partition("=")
        if not equals:  # The value is the next word; a flag alone is a switch.
            value = words.pop(0) if words and not words[0].startswith("--") else "true"
        overrides.append((name, value))
    return overrides, rest


def _tune() -> None:
    """Process-wide settings for speed. Importing attnjax never applies them."""
    gc.set_threshold(50_000)  # Importing and tracing make many objects, and next to no garbage.
    atexit.register(gc.freeze)  # Or Python sweeps them all, several times, on its way out.
    from attnjax.runtime import allocator, compile_cache, traces

    allocator.tune()
    compile_cache.enable()
    traces.enable()


def _is_distributed(arguments: argparse.Namespace | None) -> bool:
    if arguments is None or arguments.command is not _train:
        return False
    explicit = (arguments.coordinator, arguments.process_count, arguments.process_id)
    return arguments.distributed or explicit != (None, None, None)
