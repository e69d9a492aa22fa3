# Our own recipe: a small generator, augmentation, and a paired loss alone.
recipe: tuned.yaml
max_minutes: 60
max_epochs: 500  # ends a small cohort, or a fast machine, sooner
batch_size: 8
learning_rate: 5.0e-3
freeze_batch_norm_after: 0.7
spacing_mm: 1.63
patch_size: [96, 96]
widths: [32, 48, 64, 96, 128]
neighbours_mm: [-6, -3, 3, 6]  # the slices below and above that the network also sees
edges_unknown: true
patches_per_slice: 3  # since a whole slice takes longer to prepare than a patch does to learn
kinds: {pair: 1.5, mr: 0.0, ct: 1.0}
sequence: any  # what the MRs will be, for cases with a CT alone: t1, t1_fat_suppressed, t2, balanced, dixon or any

grid: {_target_: custom_transforms.AxialGridd, keys: [mr, ct, body, uncovered], allow_missing_keys: true, spacing_mm: "@spacing_mm", keep_zeros: true}
painting: {_target_: custom_transforms.RandPaintMRd, sequence: "@sequence"}
augmentation:
  - _target_: custom_transforms.RandPosed
    keys: [mr, ct, uncovered]
    unknown_keys: [uncovered]
    max_turn_deg: 30
    max_stretch: 0.2
    max_shift_mm: 25
    max_bend_mm: 6
  - _target_: custom_transforms.RandMRContrastd
artefacts:  # what scanners do to an MR, each to this share of the slices. The CT stays whole
  - {_target_: custom_transforms.RandShadingd, prob: 0.04}
  - {_target_: custom_transforms.RandThickSlicesd, prob: 0.04}
  - {_target_: custom_transforms.RandStrayObjectd, prob: 0.02, min_signal: 2.5}  # anything dimmer may be an arm
  - {_target_: custom_transforms.RandGhostsd, prob: 0.04}
  - {_target_: custom_transforms.RandWrapd, prob: 0.03}
  - {_target_: custom_transforms.RandVoidd, prob: 0.06}
  - {_target_: custom_transforms.RandBandd, prob: 0.03}
  - {_target_: custom_transforms.RandNoised, prob: 0.1}
  - {_target_: custom_transforms.RandCutd, prob: 0.1}
preprocessing:
  - _target_: custom_transforms.MRBodyMaskd
  - {_target_: custom_transforms.PercentileMRd, percentile: 99.5, margin_mm: 20.0}
patches: {_target_: synthetic_ct.data.Patches, size: "@patch_size", neighbours_mm: "@neighbours_mm", margin_mm: 30.0, grow: true}
skin_mm: $2.0 if @out_channels == 1 else 0.0  # six levels would round the fade up to tissue

losses:
  - {_target_: synthetic_ct.training.Loss, name: paired, function: "@loss"}
in_channels: $len(@inputs) + len(@neighbours_mm)
network_def: {_target_: custom_networks.CompactUNet, in_channels: "@in_channels", out_channels: "@out_channels", widths: "@widths", error_map: true}
method:
  _target_: synthetic_ct.training.Paired
  generator: "@network_def"
  losses: "@losses"
  ct_scale: "@ct_scale"
  unbiased: true
  optimizer: {_target_: synthetic_ct.training.ConvMuon, _mode_: callable, lr: "@learning_rate", weight_decay: 0.05}
schedule: {_target_: synthetic_ct.training.warm_cosine, _mode_: callable}
