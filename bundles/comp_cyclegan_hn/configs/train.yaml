# The Comp-cycleGAN as published. The other files here are overlays that change a few of these entries.

recipe: train.yaml                     # its name in each result

# ---- Settings
dataset_dir: null                      # CASES/<case>/{mr,ct}, and optionally body and contour
output_dir: $@bundle_root + '/models'  # receives model.pt; the same command resumes a run in it
max_epochs: 200                        # training stops at whichever limit comes first
max_minutes: null
checkpoint_minutes: 10                 # the most work that a crash can lose
fold: 0                                # which share of the patients is held out, or all
num_folds: 5
patient_pattern: null                  # a regular expression for the patient's part of a case's name
seed: 0                                # of the folds, the weights and every random draw
channels: []                           # more MR images of each case: [water, fat] reads mr_water and mr_fat
series: null                           # where DICOM folders hold several: the number or description of the MR,
channel_series: null                   # those of its channels, such as {water: 7, fat: 8},
ct_series: null                        # that of the CT,
structure: null                        # and the name of the body in an RTSTRUCT (by default its EXTERNAL)
device: auto                           # or cpu, cuda:0, ...
precision: auto                        # or fp32, bf16
num_workers: null                      # processes that prepare batches; null is one for each core
cache_dir: null                        # keeps prepared cases for other runs; null deletes them at the end
pretrained: null                       # a model.pt whose generator is the starting point
fine_tuning_share: 0.1                 # of the learning rate, with a pretrained model
batch_size: 1
learning_rate: 2.0e-3
freeze_batch_norm_after: 1.0           # this share of the budget; 1 is never
spacing_mm: 1.1719                     # of the network's pixels
patch_size: [256, 256]                 # rows (front to back) and columns
widths: [32, 64, 128, 256, 512]        # of the generators' levels
discriminator_width: 64                # of their first layer; it doubles three times
cycle_weight: 10.0
identity_weight: 5.0
guide_weight: 100.0                    # of a paired loss that shows the generators the way at first; 0 is none
guide_fade: [0.35, 0.5]                # the shares of the budget between which it falls to nothing
real_mr: complete_mr                   # what the cycle returns to, and the MR discriminator takes as real
unpaired: false                        # draw MR and CT slices apart, as is done anyway if a case has only one
complete_only: true                    # leave out MRs that the scanner cut off: they would teach flat heads
needs_alignment: false                 # no loss compares MR with CT, so unaligned pairs are registered rigidly
with_contour: false                    # give the generator the body's contour as a second channel
setup_error_mm: 2.0                    # how far a contour that is made from the body may be off
truncation_mm: [5.0, 25.0]             # the range of the simulated cuts
room_behind_mm: 40.0                   # the most that can be restored
head_above_mm: null                    # the lower edge of the mandible (superior coordinate, or {case: level}); null finds it
val_truncation_mm: 25.0                # validation cuts at one plane, this deep
planes: [axial]                        # those that the network learns, and then predicts in
with_head_shape: false                 # learn the shape of whole heads, and give it to a restored back
kinds: {pair: 1.0, mr: 1.0, ct: 1.0}   # of case that are taken, with their weights
sequence: any                          # to paint on a CT alone: t1, t1_fat_suppressed, t2, balanced, dixon or any
skin_mm: 0.0                           # how far outside the body the target keeps its fade into air
val_interval: 1                        # the fewest epochs between validations
max_validations: 10

# ---- From the scanner's images to the network's
inputs: {_target_: synthetic_ct.data.input_names, channels: "@channels", with_contour: "@with_contour"}
grid:
  _target_: custom_transforms.AxialGridd
  keys: [mr, ct, body, contour, uncovered]
  allow_missing_keys: true
  spacing_mm: "@spacing_mm"
  room_behind_mm: "@room_behind_mm"
find_head: {_target_: custom_transforms.FindHeadd, head_above_mm: "@head_above_mm"}
painting: {_target_: custom_transforms.RandPaintMRd, sequence: "@sequence"}
augmentation:
  - _target_: custom_transforms.RandPosed
    keys: [mr, ct, body, contour, uncovered]
    allow_missing_keys: true
    max_turn_deg: 12
    max_stretch: 0.1
    max_bend_mm: 4
artefacts: []
setup_error:
  _target_: custom_transforms.RandSetupErrord
  _disabled_: $not @with_contour
  max_shift_mm: "@setup_error_mm"
keep_complete_mr: {_target_: custom_transforms.KeepCompleteMRd}
truncation: {_target_: custom_transforms.RandTruncatePosteriord, depth_mm: "@truncation_mm"}
preprocessing:  # sees the truncated MR alone, and is stored in the model for inference
  - {_target_: custom_transforms.MRBodyMaskd, keys: [mr, complete_mr], allow_missing_keys: true}
  - {_target_: custom_transforms.ZScoreMRd, keys: [mr, complete_mr], allow_missing_keys: true, top: 2.0}
ct_scale: {_target_: custom_transforms.ScaleHUd, top: 2.0}
patches: {_target_: synthetic_ct.data.Patches, size: "@patch_size", room_behind_mm: "@room_behind_mm"}
postprocessing:  # in validation, as at inference
  - {_target_: synthetic_ct.inference.RestoreWhereCut, head_above_mm: "@head_above_mm", skin_mm: 2.0}
  - {_target_: synthetic_ct.inference.DropGrowth, skin_mm: 2.0, has_scalp: true}
  - {_target_: synthetic_ct.inference.MarkInferred, skin_mm: 6.0, bone_mm: 18.0}

# ---- The method
loss: {_target_: torch.nn.L1Loss}
losses:  # beside the two adversarial ones. same_ct and same_mr are what a generator makes of its own target
  - {_target_: synthetic_ct.training.Loss, name: cycle_mr, weight: "@cycle_weight", function: "@loss", between: [cycled_mr, real_mr]}
  - {_target_: synthetic_ct.training.Loss, name: cycle_ct, weight: "@cycle_weight", function: "@loss", between: [cycled_ct, ct]}
  - {_target_: synthetic_ct.training.Loss, name: identity_mr, weight: "@identity_weight", function: "@loss", between: [same_mr, real_mr]}
  - {_target_: synthetic_ct.training.Loss, name: identity_ct, weight: "@identity_weight", function: "@loss", between: [same_ct, ct]}
  - {_target_: synthetic_ct.training.Loss, name: guide_ct, weight: "@guide_weight", fade: "@guide_fade", function: "@loss", between: [guided_ct, ct]}
  - {_target_: synthetic_ct.training.Loss, name: guide_mr, weight: "@guide_weight", fade: "@guide_fade", function: "@loss", between: [smr, guide_mr]}
in_channels: $len(@inputs)
mr_channels: $len(@inputs) - @with_contour
network_def: {_target_: custom_networks.ResidualUNet, in_channels: "@in_channels", widths: "@widths"}
method:
  _target_: synthetic_ct.training.CompCycleGAN
  mr_to_ct: "@network_def"
  ct_to_mr: {_target_: custom_networks.ResidualUNet, out_channels: "@mr_channels", widths: "@widths"}
  ct_discriminator: {_target_: PatchDiscriminator, spatial_dims: 2, in_channels: 1, channels: "@discriminator_width", norm: null, bias: true}
  mr_discriminator: {_target_: PatchDiscriminator, spatial_dims: 2, in_channels: "@mr_channels", channels: "@discriminator_width", norm: null, bias: true}
  losses: "@losses"
  real_mr: "@real_mr"
  optimizer: {_target_: synthetic_ct.training.ConvMuon, _mode_: callable, lr: "@learning_rate", weight_decay: 0.05}
schedule: {_target_: synthetic_ct.training.warm_cosine, _mode_: callable}

# ---- Engines
bundle_root: {_target_: synthetic_ct.workflow.bundle_root}
cases:
  _target_: synthetic_ct.data.Cases
  dataset_dir: "@dataset_dir"
  output_dir: "@output_dir"
  inputs: "@inputs"
  series: "@series"
  channel_series: "@channel_series"
  ct_series: "@ct_series"
  structure: "@structure"
runtime: {_target_: synthetic_ct.model.Runtime, device: "@device", precision: "@precision"}
folds:
  _target_: synthetic_ct.data.Folds
  cases: "@cases"
  fold: "@fold"
  num_folds: "@num_folds"
  seed: "@seed"
  patient_pattern: "@patient_pattern"
model:
  _target_: synthetic_ct.model.Model
  bundle: "@_meta_#name"
  inputs: "@inputs"
  grid: "@grid"
  preprocessing: "@preprocessing"
  patches: "@patches"
  network: "@network_def"
  ct_scale: "@ct_scale"
cache: {_target_: synthetic_ct.data.Cache, folder: $@cache_dir or @output_dir + '/cache'}

train:
  preprocessing: ["@painting", "@augmentation", "@artefacts", "@setup_error", "@keep_complete_mr", "@truncation", "@preprocessing", "@ct_scale"]
  dataset:
    _target_: synthetic_ct.data.SliceDataset
    data: $@folds.training
    skin_mm: "@skin_mm"
    cache: "@cache"
    patient_pattern: "@patient_pattern"
    complete_only: "@complete_only"
    needs_alignment: "@needs_alignment"
    inputs: "@inputs"
    grid: "@grid"
    find_head: "@find_head"
    planes: "@planes"
    with_head_shape: "@with_head_shape"
    kinds: "@kinds"
    transform: "@train#preprocessing"
    patches: "@patches"
  inferer: {_target_: synthetic_ct.inference.PatchInferer, patches: "@patches"}
  handlers:
    - _target_: synthetic_ct.training.Progress
    - {_target_: synthetic_ct.training.FreezeBatchNorm, after: "@freeze_batch_norm_after"}
    - _target_: synthetic_ct.training.Validation
      validator: "@validate#evaluator"
      interval: "@val_interval"
      max_validations: "@max_validations"
  trainer:
    _target_: synthetic_ct.training.Trainer
    method: "@method"
    schedule: "@schedule"
    pretrained: "@pretrained"
    fine_tuning_share: "@fine_tuning_share"
    batches:
      _target_: synthetic_ct.data.SliceBatches
      dataset: "@train#dataset"
      batch_size: "@batch_size"
      seed: "@seed"
      num_workers: "@num_workers"
      unpaired: "@unpaired"
    runtime: "@runtime"
    validation: "@validate#dataset"
    folder:
      _target_: synthetic_ct.training.RunFolder
      output_dir: "@output_dir"
      bundle_root: "@bundle_root"
      recipe: "@recipe"
      settings: {_target_: synthetic_ct.workflow.settings}
    checkpoint_minutes: "@checkpoint_minutes"
    max_epochs: "@max_epochs"
    max_minutes: "@max_minutes"
    train_handlers: "@train#handlers"

validate:
  dataset:
    _target_: synthetic_ct.data.PreparedPairs
    data: $@folds.validation
    cache: "@cache"
    patient_pattern: "@patient_pattern"
    needs_alignment: "@needs_alignment"
  handlers: []
  evaluator:
    _target_: synthetic_ct.evaluation.Validator
    dataset: "@validate#dataset"
    scorer:
      _target_: synthetic_ct.evaluation.Scorer
      truncation_mm: "@val_truncation_mm"
      find_head: {_target_: custom_transforms.FindHeadd, head_above_mm: "@head_above_mm"}
      setup_error: "@setup_error"
      synthesizer:
        _target_: synthetic_ct.inference.Synthesizer
        model: "@model"
        inferer: "@train#inferer"
        runtime: "@runtime"
        postprocessing: "@postprocessing"
    val_handlers: "@validate#handlers"

one_fold: [{_target_: monai.utils.set_determinism, seed: "@seed"}, $@train#trainer.run()]
initialize: [{_target_: synthetic_ct.workflow.check_command}]
training:
  - _target_: synthetic_ct.workflow.check_command
  - _target_: synthetic_ct.training.train_folds
    steps: one_fold
    fold: "@fold"
    num_folds: "@num_folds"
    output_dir: "@output_dir"
    cache: "@cache"
    keep_cache: $@cache_dir is not None
    runtime: "@runtime"
run: ["@training"]
