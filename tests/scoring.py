"""For the tests of the score and dose commands."""

import json

import numpy as np

from synthetic_ct.apps.cli import main
from tests.helpers import image


def run(command, root, *options):
    main([command, str(root / "cases"), str(root / "sct"), str(root / "out"), *options])


def page(root):
    return (root / "out/report.html").read_text(encoding="utf-8")


def summary(root):
    return json.loads((root / "out/summary.json").read_text())


def block(hu):
    """A cube of 80 mm, from 6 to 86 mm along each axis."""
    return image(np.pad(np.full((20, 20, 20), float(hu)), 2, constant_values=-1000), (4, 4, 4))
