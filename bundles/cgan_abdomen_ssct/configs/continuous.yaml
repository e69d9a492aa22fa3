# The paper's cGAN sCT: full-range HU in place of six levels. Stacks on tuned.yaml and cpu.yaml too.
ct_scale: {_target_: custom_transforms.ScaleHUd}
out_channels: 1
loss: {_target_: torch.nn.L1Loss}
