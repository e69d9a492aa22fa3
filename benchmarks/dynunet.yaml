# MONAI's DynUNet in place of the network of tuned.yaml, as narrow as a CPU needs.
# It stacks on evaluate.yaml too, given network_def#in_channels.
network_def:
  _target_: DynUNet
  spatial_dims: 2
  in_channels: "@in_channels"
  out_channels: 1
  filters: [16, 32, 64, 96, 128]
  kernel_size: [3, 3, 3, 3, 3]
  strides: [1, 2, 2, 2, 2]
  upsample_kernel_size: [2, 2, 2, 2]
  norm_name: batch
