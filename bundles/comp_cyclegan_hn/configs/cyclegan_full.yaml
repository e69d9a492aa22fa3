# The paper's baseline cycleGAN-full: a plain cycleGAN, trained and validated on complete MR.
recipe: cyclegan_full.yaml
truncation_mm: [0.0, 0.0]
val_truncation_mm: 0.0
