# Our own recipe for whatever scans there are: a small generator that looks in three planes.
recipe: tuned.yaml
max_minutes: 60
max_epochs: 1000  # ends a small cohort, or a fast machine, sooner
batch_size: 4
learning_rate: 5.0e-3
freeze_batch_norm_after: 0.7
spacing_mm: 1.0
patch_size: [192, 160]
widths: [32, 48, 64, 96, 128]
neighbours_mm: []  # the slices below and above that the network also sees, such as [-3, 3]
planes: [axial, coronal, sagittal]
with_head_shape: true
kinds: {pair: 2.0, mr: 2.0, ct: 1.5}
truncation_mm: [2.0, 38.0]
needs_alignment: true
complete_only: false  # the CT behind a real cut is as good a target as any

augmentation:
  - _target_: custom_transforms.RandPosed
    keys: [mr, ct, body, contour, uncovered]
    allow_missing_keys: true
    max_turn_deg: 15
    max_stretch: 0.12
    max_bend_mm: 5
  - {_target_: custom_transforms.RandMarrowd, prob: 0.25}
  - _target_: custom_transforms.RandMRContrastd
artefacts:  # what scanners do to an MR, each to this share of the slices. The CT stays whole
  - {_target_: custom_transforms.RandShadingd, prob: 0.06}
  - {_target_: custom_transforms.RandThickSlicesd, prob: 0.1}
  - {_target_: custom_transforms.RandStrayObjectd, prob: 0.06}
  - {_target_: custom_transforms.RandGhostsd, prob: 0.06}
  - {_target_: custom_transforms.RandWrapd, prob: 0.05}
  - {_target_: custom_transforms.RandVoidd, prob: 0.15}
  - {_target_: custom_transforms.RandBandd, prob: 0.1}
  - {_target_: custom_transforms.RandNoised, prob: 0.1}
  - {_target_: custom_transforms.RandCutd, prob: 0.2}
keep_complete_mr: null
find_head: {_target_: custom_transforms.FindHeadd, head_above_mm: "@head_above_mm", with_neck: true}
truncation:
  _target_: custom_transforms.RandTruncatePosteriord
  depth_mm: "@truncation_mm"
  prob: 0.5
  plane_prob: 0.5
  max_tilt_deg: 20.0
preprocessing:
  - _target_: custom_transforms.MRBodyMaskd
  - {_target_: custom_transforms.PercentileMRd, percentile: 99.5, top: 2.0, margin_mm: 20.0}
patches:
  _target_: synthetic_ct.data.Patches
  size: "@patch_size"
  room_behind_mm: "@room_behind_mm"
  neighbours_mm: "@neighbours_mm"
  margin_mm: 20.0
  grow: true
  mirror: true
skin_mm: 2.0

losses:
  - {_target_: synthetic_ct.training.Loss, name: paired, function: "@loss"}
in_channels: $len(@inputs) + len(@neighbours_mm)
network_def: {_target_: custom_networks.CompactUNet, in_channels: "@in_channels", widths: "@widths", error_map: true}
method:
  _target_: synthetic_ct.training.Paired
  generator: "@network_def"
  losses: "@losses"
  ct_scale: "@ct_scale"
  unbiased: true
  optimizer: {_target_: synthetic_ct.training.ConvMuon, _mode_: callable, lr: "@learning_rate", weight_decay: 0.05}
