"""The ``synthetic-ct`` command. Each subcommand imports its own code, so that ``--help`` is instant."""

import argparse
import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from synthetic_ct import __version__
from synthetic_ct.errors import InputError, causes

_BUNDLES = ("comp_cyclegan_hn", "unet_abdomen_sct", "cgan_abdomen_ssct")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="synthetic-ct", description="MR to synthetic CT, for research.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    demo = commands.add_parser("demo", help="train on generated phantoms, and synthesise an unseen one")
    demo.add_argument("out", metavar="OUT", nargs="?", type=_path, default="demo", help="default: demo")
    demo.add_argument("--minutes", type=float, default=2.5, help="of training (default: %(default)s)")
    demo.add_argument("--bundle", choices=_BUNDLES, default=_BUNDLES[0], help="default: %(default)s")
    demo.set_defaults(run=_demo)

    register = commands.add_parser("register", help="turn raw MR and CT pairs into aligned training cases")
    _add_cases(register)
    register.add_argument("out", metavar="OUT", type=_path)
    register.add_argument("--rigid", action="store_true", help="leave out the deformable step")
    register.add_argument(
        "--dicom", action="store_true", help="also write each CT as DICOM in its MR's frame"
    )
    register.set_defaults(run=_register)

    arguments = parser.parse_args(argv)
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


def _add_cases(command: argparse.ArgumentParser) -> None:
    command.add_argument("cases", metavar="CASES", type=_path, help="a folder of cases, or one case")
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

    register_cases(_cases(arguments), arguments.out, deformable=not arguments.rigid, dicom=arguments.dicom)
