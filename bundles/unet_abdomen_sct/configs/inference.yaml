# MR in, synthetic CT out. All that was chosen at training comes from the checkpoint, so this one config
# serves every variant and takes none of the training overlays.

# ---- Settings
dataset_dir: null                               # CASES/<case>/mr, one case, one file, or a scanner's export
output_dir: $@bundle_root + '/eval'             # receives <case>/qa.json, with sct.nii.gz or dicom/
checkpoint: $@bundle_root + '/models/model.pt'   # or a list of models to average
series: null                                    # where DICOM folders hold several: the number or description of the MR,
ct_series: null                                 # that of the CT,
structure: null                                 # and the name of the body in an RTSTRUCT (by default its EXTERNAL)
device: auto                                    # or cpu, cuda:0, ...
precision: auto                                 # or fp32, bf16
batch_size: 2                                   # patches in each pass of the network
output_format: auto                             # or nifti, dicom; auto gives DICOM for DICOM
allow_failed: false                             # write DICOM even for a case that fails its checks

# ---- For DICOM output
manufacturer: synthetic-ct                      # a planning system picks its density table by some of these four
model_name: synthetic-ct
station_name: SYNTHETIC-CT
kvp: 120
patient_id: null                                # for input that is not DICOM; without it the series is anonymous
patient_name: null                              # as Family^Given
patient_position: HFS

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
cases:
  _target_: synthetic_ct.data.Cases
  dataset_dir: "@dataset_dir"
  output_dir: "@output_dir"
  series: "@series"
  ct_series: "@ct_series"
  structure: "@structure"
dataset: {_target_: Dataset, data: "@cases"}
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
  writer:
    _target_: synthetic_ct.inference.ResultWriter
    output_dir: "@output_dir"
    output_format: "@output_format"
    allow_failed: "@allow_failed"
    identity:
      _target_: synthetic_ct.io.dicom.Identity
      patient_id: "@patient_id"
      patient_name: "@patient_name"
      patient_position: "@patient_position"
    scanner:
      _target_: synthetic_ct.io.dicom.Scanner
      manufacturer: "@manufacturer"
      model_name: "@model_name"
      station_name: "@station_name"
      kvp: "@kvp"

initialize: [{_target_: synthetic_ct.workflow.check_command}]
inference:
  - _target_: synthetic_ct.workflow.check_command
  - $@synthesizer.load(@model_file)
  - $@evaluator.run()
run: ["@inference"]
