"""The ``synthetic-ct`` command. Each subcommand imports its own code, so that ``--help`` is instant."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from synthetic_ct import __version__
from synthetic_ct.errors import InputError, causes


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="synthetic-ct", description="MR to synthetic CT, for research.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    demo = commands.add_parser("demo", help="train on generated phantoms, and synthesise an unseen one")
    demo.add_argument("out", metavar="OUT", nargs="?", type=_path, default="demo", help="default: demo")
    demo.add_argument("--minutes", type=float, default=2.5, help="of training (default: %(default)s)")
    demo.set_defaults(run=_demo)

    arguments = parser.parse_args(argv)
    try:
        arguments.run(arguments)
    except Exception as error:
        if cause := next((link for link in causes(error) if isinstance(link, InputError | OSError)), None):
            sys.exit(f"error: {cause}")
        raise


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _demo(arguments: argparse.Namespace) -> None:
    from synthetic_ct.apps.demo import run_demo

    run_demo(arguments.out, minutes=arguments.minutes)
