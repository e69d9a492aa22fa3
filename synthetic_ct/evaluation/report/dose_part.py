"""What a report says about dose."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from synthetic_ct.evaluation.dose.comparison import DVH_POINTS, DoseComparison
from synthetic_ct.evaluation.dose.gamma import CRITERIA
from synthetic_ct.evaluation.report.figures import draw_outline, three_planes
from synthetic_ct.evaluation.report.image_part import Row, column
from synthetic_ct.evaluation.report.page import (
    SCORES,
    Part,
    Picture,
    Section,
    Table,
    mean_and_sd,
    number,
    p_value,
)
from synthetic_ct.evaluation.statistics import ALPHA, equivalence_test, spread

_MARGIN_PERCENT = 1.0
_PICTURES = 8
_MAPPED_CRITERION = 2
_GAMMAS = [f"gamma_{criterion}_{criterion}" for criterion in CRITERIA]
_DIFFERENCES = {f"D{volume}": f"d{volume}_difference_percent" for volume in DVH_POINTS}
_DEFINITIONS = (
    "Gamma is 3D and global, normalised to the maximum dose on the CT, above a cut-off of 10%. "
    "DVH differences are sCT − CT in percent of the prescription, or else of the target's D50 on the CT, "
    "over the part of each structure that both dose grids cover. "
    f"Equivalence is a paired TOST at ±{_MARGIN_PERCENT:g}%, with a significance level of {ALPHA}."
)


class DosePart:
    def __init__(self) -> None:
        self.rows: list[dict[str, Any]] = []
        self.dvh_rows: list[dict[str, Any]] = []
        self._worst: list[tuple[list[float], Picture]] = []

    def add(self, comparison: DoseComparison) -> Row:
        names: dict[str, Any] = {"case": comparison.case, "image": comparison.image}
        row = names | comparison.pass_rates()
        self.dvh_rows += [
            names | {"structure": name} | comparison.dvh_points(name) for name in comparison.structures
        ]
        self.rows.append(row)
        rates = _rates(row)
        if comparison.image == "sCT" and (len(self._worst) < _PICTURES or rates < self._worst[-1][0]):
            caption = f"{comparison.case}: {number(row['gamma_2_2'], 2)}% pass at 2%/2 mm"
            self._worst.append((rates, Picture(_figure(comparison), caption)))
            self._worst = sorted(self._worst, key=lambda entry: entry[0])[:_PICTURES]
        return row

    def summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = {}
        for image, rows in _by(self.rows, "image").items():
            summary[image] = {name: spread(column(rows, name))._asdict() for name in _GAMMAS} | {
                "structures": {}
            }
            for structure, own in _by(_by(self.dvh_rows, "image")[image], "structure").items():
                summary[image]["structures"][structure] = {
                    name: spread(values := column(own, name))._asdict()
                    | {"tost_p": equivalence_test(values, _MARGIN_PERCENT)}
                    for name in _DIFFERENCES.values()
                }
        return summary

    def headline(self) -> list[Part]:
        if not self.rows:
            return []
        gammas = [
            [image, str(len(rows)), *(mean_and_sd(column(rows, name), 2) for name in _GAMMAS)]
            for image, rows in _by(self.rows, "image").items()
        ]
        parts: list[Part] = [Table(["Dose on the", "Cases", *(SCORES[name][0] for name in _GAMMAS)], gammas)]
        for image, rows in _by(self.dvh_rows, "image").items():
            table = [
                [
                    structure,
                    str(len(own)),
                    *(cell for name in _DIFFERENCES.values() for cell in _tested(column(own, name))),
                ]
                for structure, own in _by(rows, "structure").items()
            ]
            headings = [heading for point in _DIFFERENCES for heading in (f"Δ{point} (%)", "Equivalent")]
            parts.append(
                Table(["Structure", "Cases", *headings], table, caption=f"DVH differences on the {image}")
            )
        return [*parts, _DEFINITIONS]

    def sections(self) -> list[Section]:
        if not self.rows:
            return []
        gammas = [
            [
                row["case"],
                row["image"],
                *(number(row[name], 2) for name in [*_GAMMAS, "gamma_covered_percent"]),
            ]
            for row in sorted(self.rows, key=_rates)
        ]
        differences = [
            [
                row["case"],
                row["image"],
                row["structure"],
                *(number(row[name], 2) for name in _DIFFERENCES.values()),
            ]
            for row in self.dvh_rows
        ]
        tables = [
            Table(
                ["Case", "Image", *(SCORES[name][0] for name in _GAMMAS), "Points in both grids (%)"], gammas
            ),
            Table(["Case", "Image", "Structure", *(f"Δ{point} (%)" for point in _DIFFERENCES)], differences),
        ]
        return [
            Section("Dose: the worst cases", [picture for _, picture in self._worst]),
            Section("Dose: every case, worst first", tables),
        ]


def _rates(row: Row) -> list[float]:
    return [row[name] for name in ("gamma_2_2", "gamma_1_1")]


def _by(rows: Any, key: str) -> dict[str, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[key]].append(row)
    return groups


def _tested(differences: list[float]) -> tuple[str, str]:
    p = equivalence_test(differences, _MARGIN_PERCENT)
    verdict = "undefined" if math.isnan(p) else f"{'yes' if p < ALPHA else 'not shown'} (p {p_value(p)})"
    return mean_and_sd(differences, 2), verdict


def _figure(comparison: DoseComparison) -> Figure:
    dose = comparison.reference.voxels[0]
    planes = three_planes(dose > 0.8 * dose.max(), comparison.reference.affine)
    figure = Figure(figsize=(12, 5.6), layout="constrained")
    maps_part, dvh_part = figure.subfigures(1, 2, squeeze=False, width_ratios=(3, 2))[0]
    maps = maps_part.subplot_mosaic([[0, 1], [0, 2]] if len(planes) > 1 else [[0]])
    for axes, (plane, aspect) in zip(maps.values(), planes, strict=True):
        drawn = axes.imshow(
            comparison.gamma_map(plane, _MAPPED_CRITERION), cmap="coolwarm", vmin=0, vmax=2, aspect=aspect
        )
        draw_outline(axes, dose[plane] > 0.8 * dose.max(), "black")
        axes.set(xticks=[], yticks=[])
    maps_part.suptitle("Gamma at 2%/2 mm (above 1 fails), with the 80% isodose")
    maps_part.colorbar(drawn, ax=list(maps.values()), shrink=0.7)

    axes, volumes = dvh_part.subplots(), np.linspace(0, 100, 201)
    scale = 1 if math.isnan(comparison.full_dose) else 100 / comparison.full_dose
    lines = {}
    for name, doses in comparison.doses_in.items():
        if len(doses[0]):
            on_ct, on_sct = (scale * np.percentile(each, 100 - volumes) for each in doses)
            (lines[name],) = axes.plot(on_ct, volumes, linewidth=1)
            axes.plot(on_sct, volumes, "--", color=lines[name].get_color(), linewidth=1.5)
    axes.set(
        title="DVH on the CT (solid) and the sCT (dashed)",
        ylabel="Volume (%)",
        xlabel="Dose" if scale == 1 else "Dose (%)",
    )
    for text in axes.legend(lines.values(), lines, fontsize="small").get_texts():
        text.set_parse_math(False)  # a structure's name is text, even with a $ in it
    return figure
