"""The ``synthetic-ct`` command. Each subcommand imports its own code, so that ``--help`` is instant."""

import argparse
import logging
import shutil
import signal
import sys
import threading
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from synthetic_ct import __version__
from synthetic_ct.apps.bundles import BUNDLE_NAMES, BUNDLES
from synthetic_ct.apps.node.settings import NodeSettings, Peer
from synthetic_ct.errors import InputError, causes


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="synthetic-ct", description="MR to synthetic CT, for research.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    demo = commands.add_parser("demo", help="train on generated phantoms, and synthesise an unseen one")
    demo.add_argument("out", metavar="OUT", nargs="?", type=_path, default="demo", help="default: demo")
    demo.add_argument("--minutes", type=_positive, default=2.0, help="of training (default: %(default)s)")
    demo.add_argument("--bundle", choices=BUNDLE_NAMES, default=BUNDLE_NAMES[0], help="default: %(default)s")
    demo.set_defaults(run=_demo)

    register = commands.add_parser("register", help="turn raw MR and CT pairs into aligned training cases")
    _add_cases(register)
    register.add_argument("--rigid", action="store_true", help="leave out the deformable step")
    register.add_argument(
        "--dicom", action="store_true", help="also write each CT as DICOM in its MR's frame"
    )
    for name in ("manufacturer", "model-name", "station-name", "kvp"):
        register.add_argument(
            f"--{name}", type=_positive if name == "kvp" else str, help="of that series, as at inference"
        )
    register.set_defaults(run=_register)

    score = commands.add_parser("score", help="image metrics for synthetic CTs made by any tool")
    _add_cases(score, predictions=True)
    score.set_defaults(run=_score)

    dose = commands.add_parser("dose", help="gamma and DVHs, from RTDOSE files or from a pencil beam")
    _add_cases(dose, predictions=True)
    dose.add_argument("--target", help="a structure in structures.dcm (default: its PTVs, else a sphere)")
    dose.add_argument(
        "--prescription", type=_positive, metavar="GY", help="what counts as 100%% of an RTDOSE"
    )
    beams = dose.add_argument_group("without RTDOSE files")
    beams.add_argument(
        "--isocentre", type=float, nargs=3, metavar=("X", "Y", "Z"), help="of the sphere, in DICOM mm"
    )
    beams.add_argument(
        "--radius", type=_positive, default=20.0, metavar="MM", help="of the sphere (default: 20)"
    )
    beams.add_argument("--angles", type=float, nargs="+", metavar="DEGREES", help="default: 7, evenly spaced")
    beams.add_argument("--density-table", type=_path, metavar="CSV", help="lines of HU and relative density")
    dose.set_defaults(run=_dose)

    compare = commands.add_parser("compare", help="evaluations side by side, with paired t-tests")
    compare.add_argument("out", metavar="OUT", type=_path)
    compare.add_argument(
        "evaluations", metavar="EVALUATION", type=_path, nargs="+", help="a folder with a cases.csv"
    )
    compare.set_defaults(run=_compare)

    copy = commands.add_parser("copy", help="copy a bundle out, to run or edit it")
    copy.add_argument("bundle", metavar="BUNDLE", choices=BUNDLE_NAMES, help=", ".join(BUNDLE_NAMES))
    copy.add_argument("out", metavar="OUT", type=_path, help="receives the bundle's folder")
    copy.set_defaults(run=_copy)

    package = commands.add_parser("package", help="make a self-contained bundle of a run, for a model zoo")
    package.add_argument("folder", metavar="RUN", type=_path)
    package.add_argument("out", metavar="OUT", type=_path)
    package.add_argument("--weights-url", help="where you will host weights of over 25 MB")
    package.set_defaults(run=_package)

    _add_node(commands.add_parser("serve", help="a DICOM node that keeps a model warm"))
    return parser


def _add_node(serve: argparse.ArgumentParser) -> None:
    serve.add_argument(
        "--checkpoint", type=_path, nargs="+", required=True, help="a model.pt, or several to average"
    )
    serve.add_argument("--spool", type=_path, required=True, help="holds received series and audit.jsonl")
    serve.add_argument(
        "--caller", dest="callers", nargs="+", required=True, metavar="AE", help="who may send"
    )
    serve.add_argument(
        "--description",
        dest="descriptions",
        nargs="+",
        required=True,
        metavar="TEXT",
        help="of the series to take; * matches anything",
    )
    serve.add_argument("--destination", type=Peer.parse, required=True, metavar="AE@HOST:PORT")
    serve.add_argument("--allow-failed", action="store_true", help="send results that fail their checks too")
    serve.add_argument(
        "--set", nargs="+", default=[], metavar="NAME=VALUE", help="settings of inference.yaml"
    )
    for setting in fields(NodeSettings):
        if isinstance(default := setting.default, str | int | float):
            serve.add_argument(
                f"--{setting.name.replace('_', '-')}",
                type=type(default),
                default=default,
                help="default: %(default)s",
            )
    serve.set_defaults(run=_serve)


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("synthetic_ct").setLevel(logging.INFO)
    try:
        arguments.run(arguments)
    except Exception as error:
        if cause := next((link for link in causes(error) if isinstance(link, InputError | OSError)), None):
            sys.exit(f"error: {cause}")
        raise


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _positive(text: str) -> float:
    if not 0 < (value := float(text)) < float("inf"):
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return value


def _add_cases(command: argparse.ArgumentParser, *, predictions: bool = False) -> None:
    command.add_argument("cases", metavar="CASES", type=_path, help="a folder of cases, or one case")
    if predictions:
        command.add_argument(
            "predictions", metavar="PREDICTIONS", type=_path, help="<case>/sct.* or <case>/dicom/"
        )
    command.add_argument("out", metavar="OUT", type=_path)
    command.add_argument("--series", help="which MR series, where a case has several")
    command.add_argument("--ct-series", help="which CT series")
    command.add_argument("--structure", help="which structure of an RTSTRUCT is the body")


def _cases(arguments: argparse.Namespace) -> Any:
    from synthetic_ct.data import Cases

    choices = {name: getattr(arguments, name) for name in ("series", "ct_series", "structure")}
    return Cases(arguments.cases, output_dir=arguments.out, **choices)


def _demo(arguments: argparse.Namespace) -> None:
    from synthetic_ct.apps.demo import run_demo

    run_demo(arguments.out, bundle=arguments.bundle, minutes=arguments.minutes)


def _register(arguments: argparse.Namespace) -> None:
    from synthetic_ct.apps.register import register_cases
    from synthetic_ct.io.dicom import Scanner

    tags = {tag.name: value for tag in fields(Scanner) if (value := getattr(arguments, tag.name))}
    dicom = Scanner(**tags) if arguments.dicom else None
    register_cases(_cases(arguments), arguments.out, deformable=not arguments.rigid, dicom=dicom)


def _score(arguments: argparse.Namespace) -> None:
    from synthetic_ct.apps.score import score_cases

    score_cases(_cases(arguments), arguments.predictions, arguments.out)


def _dose(arguments: argparse.Namespace) -> None:
    from synthetic_ct.apps.dose import DoseSettings, compare_doses
    from synthetic_ct.evaluation.dose.beams import Beams
    from synthetic_ct.evaluation.dose.density import DensityTable

    density = DensityTable.read(arguments.density_table) if arguments.density_table else DensityTable()
    settings = DoseSettings(
        target=arguments.target,
        prescription_gy=arguments.prescription,
        isocentre_mm=arguments.isocentre,
        target_radius_mm=arguments.radius,
        beams=Beams(angles_deg=arguments.angles or Beams.angles_deg, density=density),
    )
    compare_doses(_cases(arguments), arguments.predictions, arguments.out, settings)


def _compare(arguments: argparse.Namespace) -> None:
    from synthetic_ct.apps.compare import compare_evaluations

    compare_evaluations(arguments.evaluations, arguments.out)


def _copy(arguments: argparse.Namespace) -> None:
    ignored = shutil.ignore_patterns("models", "eval", "__pycache__")
    print(shutil.copytree(BUNDLES / arguments.bundle, arguments.out / arguments.bundle, ignore=ignored))


def _package(arguments: argparse.Namespace) -> None:
    from synthetic_ct.apps.package import package_run

    package_run(arguments.folder, arguments.out, weights_url=arguments.weights_url)


def _serve(arguments: argparse.Namespace) -> None:
    from synthetic_ct.api import SyntheticCT
    from synthetic_ct.apps.node.node import Node

    given: dict[str, Any] = {
        name: value for name, _, value in (text.partition("=") for text in arguments.set)
    }
    for name in given.keys() & {"kvp", "batch_size", "head_above_mm"}:
        given[name] = (int if name == "batch_size" else float)(given[name])
    given |= {"output_format": "dicom", "allow_failed": arguments.allow_failed}
    model = SyntheticCT([str(path) for path in arguments.checkpoint], **given)
    settings = NodeSettings(
        **{setting.name: getattr(arguments, setting.name) for setting in fields(NodeSettings)}
    )
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    Node(model, settings).serve(stop)
