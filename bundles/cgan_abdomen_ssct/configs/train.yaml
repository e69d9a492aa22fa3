# The abdomen paper's conditional GAN with six-level CT. The other files here are overlays.

recipe: train.yaml                     # its name in each result

# ---- Settings
dataset_dir: null                      # CASES/<case>/{mr,ct}, and optionally body
output_dir: $@bundle_root + '/models'  # receives model.pt; the same command resumes a run in it
max_epochs: 100                        # training stops at whichever limit comes first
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
batch_size: 10
learning_rate: 2.0e-4
freeze_batch_norm_after: 1.0           # this share of the budget; 1 is never
spacing_mm: 1.757                      # the paper's 450 mm in 256 pixels
patch_size: [256, 256]                 # rows (front to back) and columns
widths: [64, 128, 256, 512, 512, 512, 512, 512]  # of the U-Net's levels
discriminator_width: 64                # of its first layer; it doubles three times
loss_weight: 100.0                     # of the paired loss, beside the adversarial one
thresholds_hu: [-910, -800, -600, 150, 400]  # between the six levels; take them from your CT's density curve
levels_hu: [-1024, -800, -600, 0, 200, 600]
level_weights: [1, 1, 1, 1, 2, 2]      # in the cross-entropy; equal weights miss bone, and bias the image low
end_slices: 5                          # left out of training at each end, where the MR is distorted
edges_unknown: false                   # teach nothing beyond the image, where the body may go on
patches_per_slice: 1                   # that are drawn from each slice once it is prepared
planes: [axial]                        # those that the network learns, and then predicts in
kinds: {pair: 1.0}                     # of case that are taken, with their weights: pair, mr and ct
skin_mm: 0.0                           # how far outside the body the target keeps its fade into air
val_interval: 1                        # the fewest epochs between validations
max_validations: 10

# ---- From the scanner's images to the network's
inputs: {_target_: synthetic_ct.data.input_names, channels: "@channels"}
grid: {_target_: custom_transforms.AxialGridd, keys: [mr, ct, body, uncovered], allow_missing_keys: true, spacing_mm: "@spacing_mm"}
painting: null
augmentation: []
artefacts: []
preprocessing:  # is stored in the model for inference
  - _target_: custom_transforms.MRBodyMaskd
  - {_target_: custom_transforms.PercentileMRd, percentile: 99.5}
patches: {_target_: synthetic_ct.data.Patches, size: "@patch_size"}
postprocessing:  # in validation, as at inference
  - {_target_: synthetic_ct.inference.DropGrowth, skin_mm: 2.0}
  - {_target_: synthetic_ct.inference.MarkInferred, skin_mm: 6.0, bone_mm: 18.0}

# ---- What is predicted
ct_scale: {_target_: custom_transforms.SimplifyCTd, thresholds_hu: "@thresholds_hu", levels_hu: "@levels_hu"}
out_channels: $len(@levels_hu)
loss: {_target_: synthetic_ct.training.LevelCrossEntropy, weights: "@level_weights"}

# ---- The method
losses:  # beside the adversarial one
  - {_target_: synthetic_ct.training.Loss, name: paired, function: "@loss", weight: "@loss_weight"}
in_channels: $len(@inputs)
network_def: {_target_: custom_networks.Pix2PixUNet, in_channels: "@in_channels", out_channels: "@out_channels", widths: "@widths"}
method:
  _target_: synthetic_ct.training.ConditionalGAN
  generator: "@network_def"
  discriminator:  # a 70 x 70 PatchGAN
    _target_: PatchDiscriminator
    spatial_dims: 2
    in_channels: $@in_channels + 1
    channels: "@discriminator_width"
  ct_scale: "@ct_scale"
  losses: "@losses"
  optimizer: {_target_: torch.optim.Adam, _mode_: callable, lr: "@learning_rate", betas: [0.5, 0.999], fused: true}
schedule: null  # a constant learning rate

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
  preprocessing: ["@painting", "@augmentation", "@artefacts", "@preprocessing", "@ct_scale"]
  dataset:
    _target_: synthetic_ct.data.SliceDataset
    data: $@folds.training
    skin_mm: "@skin_mm"
    cache: "@cache"
    patient_pattern: "@patient_pattern"
    end_slices: "@end_slices"
    edges_unknown: "@edges_unknown"
    patches_per_slice: "@patches_per_slice"
    inputs: "@inputs"
    grid: "@grid"
    planes: "@planes"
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
  handlers: []
  evaluator:
    _target_: synthetic_ct.evaluation.Validator
    dataset: "@validate#dataset"
    scorer:
      _target_: synthetic_ct.evaluation.Scorer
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
