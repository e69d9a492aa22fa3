"""Read what earlier releases stored in ``model.pt``."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from custom_networks import CompactUNet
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


def grown(weights: Mapping[str, Tensor], network: nn.Module) -> dict[str, Tensor]:
    """Weights from before a network had an error map, with that map's own left as they start."""
    for prefix, layer in network.named_modules():
        if isinstance(layer, CompactUNet) and layer.error_map:
            for name, fresh in layer.output.named_parameters(f"{prefix}.output".lstrip(".")):
                if name in weights and weights[name].shape == fresh[:-4].shape:
                    weights = {**weights, name: torch.cat([weights[name], fresh.detach()[-4:].cpu()])}
    return dict(weights)
