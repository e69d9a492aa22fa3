"""Read what earlier releases stored in ``model.pt``."""

from typing import Any

from synthetic_ct.data.roles import input_names

_PUBLISHED = "train.yaml or a variant"
_RECIPES = {"CompactUNet": "tuned.yaml", "ResidualUNet": _PUBLISHED, "Pix2PixUNet": _PUBLISHED}


def from_format_1(record: dict[str, Any]) -> dict[str, Any]:
    """It had one MR and perhaps a contour, and did not say how it was trained."""
    model = dict(record["model"])
    model["inputs"] = input_names(with_contour=bool(model.pop("with_contour")))
    network = model["network"]["name"]
    recipe = {"name": _RECIPES.get(network, "unknown"), "method": f"judging by its {network}"}
    return record | {
        "model": model,
        "training": record["training"] | {"recipe": recipe, "infers_as": model["bundle"]},
    }
