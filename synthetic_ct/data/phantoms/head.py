from collections.abc import Sequence

import numpy as np

from synthetic_ct.data.phantoms.scene import AIR, CORTEX, FAT, FLUID, MARROW, MUSCLE, Phantom, Scene, Tissue

_FIELD_OF_VIEW_MM = (300, 272, 320)
_GREY_MATTER = Tissue(38, 0.45)
_WHITE_MATTER = Tissue(28, 0.62)


def head_phantom(seed: int, spacing_mm: Sequence[float] = (4.0, 2.0, 2.0), *, dixon: bool = False) -> Phantom:
    """A head, neck and shoulders. ``spacing_mm`` is that of slices, rows and columns."""
    scene = Scene(seed, _FIELD_OF_VIEW_MM, spacing_mm, max_turn_deg=6)
    vary, inf = scene.vary, np.inf
    cranium_at, cranium = (52, 4, 0), np.array([vary(78, 0.05), vary(95, 0.05), vary(75, 0.06)])
    face_at, face = (0, -38, 0), np.array([62, vary(54, 0.05), vary(56, 0.06)])
    neck = np.array([inf, vary(50, 0.08), vary(52, 0.08)])
    shoulders = np.array([55, vary(72, 0.05), vary(150, 0.03)])

    scalp_mm = vary(6)
    for inset_mm, tissue in ((0, FAT), (scalp_mm, MUSCLE)):
        scene.paint(
            scene.ellipsoid(cranium_at, cranium - inset_mm)
            | scene.ellipsoid(face_at, face - inset_mm)
            | scene.ellipsoid((0, 10, 0), neck - inset_mm) & (scene.up < 30)
            | scene.ellipsoid((-160, 14, 0), shoulders - inset_mm),
            tissue,
        )
    scene.paint(scene.ellipsoid((14, -90, 0), (22, vary(18), 10)), MUSCLE)  # the nose

    spine = scene.up < 0
    vertebrae = spine & (scene.up % 20 < 15)
    scene.paint(vertebrae & scene.ellipsoid((0, 16, 0), (inf, 23, 17)), CORTEX)
    scene.paint(vertebrae & scene.ellipsoid((0, 4, 0), (inf, 8, 10)), MARROW)
    scene.paint(spine & scene.ellipsoid((0, 23, 0), (inf, 8, 9)), _GREY_MATTER)
    arch = scene.ellipsoid((0, -36, 0), (inf, 38, 34)) & ~scene.ellipsoid((0, -32, 0), (inf, 34, 27))
    scene.paint(arch & (np.abs(scene.up + 26) < 9) & (scene.back < -26), CORTEX)  # the mandible

    brain_mm = scalp_mm + vary(7)
    for inset_mm, tissue in ((scalp_mm, CORTEX), (brain_mm, FLUID), (brain_mm + 3, _GREY_MATTER)):
        scene.paint(scene.ellipsoid(cranium_at, cranium - inset_mm), tissue)
    scene.paint(scene.ellipsoid(cranium_at, cranium - vary(27)), _WHITE_MATTER)
    for side in (-1, 1):
        scene.paint(scene.ellipsoid((58, 4, 11 * side), (vary(11), vary(30), vary(6))), FLUID)  # a ventricle
        scene.paint(scene.ellipsoid((0, -62, 22 * side), (vary(13), vary(12), vary(10))), AIR)  # a sinus
    scene.paint(scene.ellipsoid((0, -20, 0), (inf, vary(7), vary(10))) & (scene.up < -22), AIR)  # the airway
    return scene.scan(noise=0.015, dixon=dixon)
