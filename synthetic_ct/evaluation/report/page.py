"""The parts of a page. All their text is escaped when it is rendered."""

import base64
import io
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from synthetic_ct.evaluation.statistics import spread
from synthetic_ct.evaluation.tolerances import Row

#: Each score's heading, and its decimal places.
SCORES = {
    "mae_hu": ("MAE (HU)", 1),
    "me_hu": ("ME, CT − sCT (HU)", 1),
    "depth_me_mm": ("ME in water-equivalent depth (mm)", 2),
    "depth_mae_mm": ("MAE in that depth (mm)", 2),
    "psnr_db": ("PSNR (dB)", 1),
    "ssim": ("SSIM", 3),
    "air_mae_hu": ("MAE in air (HU)", 1),
    "soft_tissue_mae_hu": ("MAE in soft tissue (HU)", 1),
    "bone_mae_hu": ("MAE in bone (HU)", 1),
    "air_me_hu": ("ME in air (HU)", 1),
    "soft_tissue_me_hu": ("ME in soft tissue (HU)", 1),
    "bone_me_hu": ("ME in bone (HU)", 1),
    "bone_dice": ("Bone Dice", 3),
    "invented_ml": ("Tissue outside the body (ml)", 1),
    "truncated_mae_hu": ("MAE in the cut (HU)", 1),
    "truncated_dice": ("Dice in the cut", 3),
    "truncated_msd_mm": ("Surface distance in the cut (mm)", 2),
    "truncated_roughness_mm": ("Roughness of the restored back (mm)", 2),
    "flicker_hu": ("Flicker from slice to slice (HU)", 1),
    "ct_flicker_hu": ("That of the CT (HU)", 1),
    "outside_mr_ml": ("Body behind the MR, left out (ml)", 1),
    "outside_mr_mae_hu": ("MAE in that part (HU)", 1),
    "real_mae_hu": ("MAE from the real CT (HU)", 1),
    "real_me_hu": ("ME from the real CT (HU)", 1),
    "mask_mae_hu": ("MAE in the SynthRAD mask (HU)", 1),
    "mask_psnr_db": ("PSNR in the SynthRAD mask (dB)", 1),
    "mask_ms_ssim": ("MS-SSIM in the SynthRAD mask", 3),
    "mask_ssim": ("Single-scale SSIM in the SynthRAD mask", 3),
    "gamma_1_1": ("Gamma 1%/1 mm (%)", 2),
    "gamma_2_2": ("Gamma 2%/2 mm (%)", 2),
    "gamma_3_3": ("Gamma 3%/3 mm (%)", 2),
    "local_gamma_2_2": ("Local gamma 2%/2 mm (%)", 2),
}
_MOST_COLUMNS = 9  # that fit across a printed page


@dataclass(frozen=True)
class Cell:
    """Text with a small ``note`` under it. Its ``mark`` is good, doubt, bad or undefined."""

    text: str
    note: str = ""
    mark: str = ""


Rows = Sequence[Sequence[str | Cell]]


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Rows
    caption: str = ""
    is_text: bool = False

    def pieces(self) -> list["Table"]:
        """Itself, or if it is too wide, several that each begin with its first column."""
        if len(self.headings) <= _MOST_COLUMNS:
            return [self]
        step = _MOST_COLUMNS - 1
        return [
            Table(
                [self.headings[0], *self.headings[start : start + step]],
                [[row[0], *row[start : start + step]] for row in self.rows],
                self.caption,
            )
            for start in range(1, len(self.headings), step)
        ]


@dataclass(frozen=True)
class Form:
    """A table to fill in by hand, with a line for each label."""

    headings: Sequence[str]
    labels: Sequence[str]


class Picture:
    def __init__(self, figure: Figure, caption: str) -> None:
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=90)
        self.uri = f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
        self.caption = caption


Part = str | Cell | Table | Form | Picture


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Part]
    cautions: Sequence[str] = ()


def render(title: str, sections: Sequence[Section]) -> str:
    template = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    return jinja2.Template(template, autoescape=True, trim_blocks=True).render(title=title, sections=sections)


def number(value: float, places: int) -> str:
    text = f"{round(value, places) + 0.0:.{places}f}"  # with no -0, which the zoo's Python has no format for
    return "undefined" if math.isnan(value) else text.replace("inf", "∞").replace("-", "−")


def unbroken(text: str) -> str:
    return text.replace(" ", "\u00a0")


def mean_and_sd(values: Sequence[float], places: int) -> str:
    """With the count, where some of the values are undefined."""
    mean, sd, cases = spread(values)
    text = number(mean, places) + ("" if math.isnan(sd) else f" ± {number(sd, places)}")
    return text + " " + unbroken(f"({cases} of {len(values)})") if 0 < cases < len(values) else text


def beside_water(rows: Sequence[Row], name: str, places: int) -> Cell:
    """A score, over what water scores in its place."""
    water = column(rows, f"water_{name}")
    note = unbroken("water ") + mean_and_sd(water, places) if spread(water).cases else ""
    return Cell(text := mean_and_sd(column(rows, name), places), note, "undefined" * (text == "undefined"))


def column(rows: Sequence[Row], name: str) -> list[float]:
    return [row.get(name, math.nan) for row in rows]


def rows_by(rows: Iterable[Row], key: str) -> dict[str, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[key]].append(row)
    return groups


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else number(p, 3)
