from collections.abc import Sequence

import numpy as np

from synthetic_ct.data.phantoms.scene import AIR, CORTEX, FAT, FLUID, MARROW, MUSCLE, Phantom, Scene, Tissue

_FIELD_OF_VIEW_MM = (240, 450, 450)
_LIVER = Tissue(60, 0.5)
_KIDNEY = Tissue(35, 0.7)
_BOWEL = Tissue(25, 0.6)
_OLD_BLOOD = Tissue(80, FAT.signal)
_LUNG = Tissue(-850, 0.04)
_LUNG_BASE = Tissue(-700, 0.13)


def abdomen_phantom(
    seed: int, spacing_mm: Sequence[float] = (3.0, 1.63, 1.63), *, dixon: bool = False
) -> Phantom:
    """An upper abdomen with its arms down, as noisy as at 0.35 T. By default it is 80 × 276 × 276.

    With ``dixon`` it also has masses of fat and of old blood, which only water and fat images tell apart.
    """
    scene = Scene(seed, _FIELD_OF_VIEW_MM, spacing_mm, max_turn_deg=2)
    vary, inf = scene.vary, np.inf
    trunk, fat_mm = np.array([inf, vary(112, 0.1), vary(148, 0.05)]), vary(14, 0.4)

    def within(depth_mm: float) -> np.ndarray:
        return scene.ellipsoid((0, 0, 0), trunk - depth_mm)

    cavity = within(fat_mm + 18)
    scene.paint(within(0), FAT)
    scene.paint(within(fat_mm), MUSCLE)
    ribs = (scene.up > -20) & ((scene.up + 0.3 * scene.back) % 30 < 12)
    scene.paint(ribs & within(fat_mm + 6) & ~within(fat_mm + 14), Tissue(480, 0.12))
    scene.paint(cavity, FAT)
    scene.paint(cavity & scene.ellipsoid((35, -5, -55), (vary(75), vary(75), vary(75))), _LIVER)
    for _ in range(9):
        centre = scene.rng.uniform((-110, -55, -60), (10, -5, 85))
        radii = scene.rng.uniform(12, 28, 3)
        scene.paint(cavity & scene.ellipsoid(centre, radii), _BOWEL)
        scene.paint(cavity & scene.ellipsoid(centre, (radii - 5) * scene.rng.uniform(0.2, 1)), AIR)

    for side in (-1, 1):
        scene.paint(cavity & scene.ellipsoid((-35, 42, 62 * side), (vary(50), vary(24), vary(22))), _KIDNEY)
        lung_at, lung = (150, 8, 62 * side), np.array([vary(90), 85, 55])
        scene.paint(cavity & scene.ellipsoid(lung_at, lung), _LUNG_BASE)
        scene.paint(cavity & scene.ellipsoid(lung_at, lung - 12), _LUNG)
        arm_at = (0, vary(30, 0.5), side * (trunk[2] + 40))
        for radius_mm, tissue in ((vary(33, 0.08), FAT), (26, MUSCLE), (11, CORTEX), (6, MARROW)):
            scene.paint(scene.ellipsoid(arm_at, (inf, radius_mm, radius_mm)), tissue)

    spine_mm, vertebrae = trunk[1] - fat_mm - 55, scene.up % 32 < 25
    scene.paint(scene.ellipsoid((0, spine_mm + 12, 0), (inf, 36, 30)), MUSCLE)
    scene.paint(vertebrae & scene.ellipsoid((0, spine_mm + 10, 0), (inf, 30, 21)), Tissue(650, 0.08))
    scene.paint(vertebrae & scene.ellipsoid((0, spine_mm, 0), (inf, 15, 16)), Tissue(230, 0.3))
    scene.paint(scene.ellipsoid((0, spine_mm + 26, 0), (inf, 7, 8)), FLUID)
    for tissue in (FAT, _OLD_BLOOD) * 3 if dixon else ():
        at = scene.rng.uniform((-100, -50, -85), (40, 0, 85))
        for radius_mm, layer in ((30, _BOWEL), (24, tissue)):
            scene.paint(cavity & scene.ellipsoid(at, (radius_mm,) * 3), layer)
    return scene.scan(noise=0.04, dixon=dixon)
