from dataclasses import dataclass

from custom_transforms.artefact import Artefact, Section, Spoiler


@dataclass(kw_only=True, eq=False)
class RandNoised(Artefact):
    """Add Rician noise, whose deviation is up to ``max_share`` of the tissue's signal."""

    max_share: float = 0.25

    def draw(self, section: Section) -> Spoiler:
        deviation = self.log_uniform(0.01, self.max_share)
        return lambda planes: self.noisy(planes, deviation)
