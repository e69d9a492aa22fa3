# The network of IMPACT-Synth in place of that of tuned.yaml. It needs the benchmark extra, and downloads
# ImageNet weights. It stacks on evaluate.yaml too, given network_def#in_channels.
network_def:
  _target_: segmentation_models_pytorch.UnetPlusPlus
  encoder_name: tu-resnet34.tv_in1k
  encoder_weights: true
  in_channels: "@in_channels"
  classes: 1
