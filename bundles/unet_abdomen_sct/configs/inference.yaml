# MR in, synthetic CT out. All that was chosen at training comes from the checkpoint, so this one config
# serves every variant and takes none of the training overlays.

# ---- Settings
dataset_dir: null                               # CASES/<case>/mr, one case, or one file
output_dir: $@bundle_root + '/eval'             # receives <case>/sct.nii.gz and qa.json
checkpoint: $@bundle_root + '/models/model.pt'
device: auto                                    # or cpu, cuda:0, ...
precision: auto                                 # or fp32, bf16
batch_size: 2                                   # patches in each pass of the network

# ---- The model. One that was trained with a network or transform of your own needs it declared here too.
model_file: {_target_: synthetic_ct.inference.ModelFile, path: "@checkpoint"}
untrained_network: {_target_: custom_networks.Pix2PixUNet, _mode_: callable}  # for MONAI's checks alone
network_def: $@model_file.part('network', @untrained_network)
preprocessing: $@model_file.part('preprocessing')
model: $@model_file.model(@_meta_#name, @network_def, @preprocessing)
inferer: {_target_: synthetic_ct.inference.PatchInferer, patches: $@model.patches, batch_size: "@batch_size"}
postprocessing: null

# ---- Engine
bundle_root: {_target_: synthetic_ct.workflow.bundle_root}
dataset:
  _target_: Dataset
  data: {_target_: synthetic_ct.data.Cases, dataset_dir: "@dataset_dir", output_dir: "@output_dir"}
synthesizer:
  _target_: synthetic_ct.inference.Synthesizer
  model: "@model"
  inferer: "@inferer"
  postprocessing: "@postprocessing"
  runtime: {_target_: synthetic_ct.inference.Runtime, device: "@device", precision: "@precision"}
evaluator:
  _target_: synthetic_ct.inference.CaseRunner
  dataset: "@dataset"
  synthesizer: "@synthesizer"
  writer: {_target_: synthetic_ct.inference.ResultWriter, output_dir: "@output_dir"}

initialize: [{_target_: synthetic_ct.workflow.check_command}]
inference:
  - _target_: synthetic_ct.workflow.check_command
  - $@synthesizer.load(@model_file)
  - $@evaluator.run()
run: ["@inference"]
