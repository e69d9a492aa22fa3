# The paper's U-Net SsCT: six levels in place of full-range HU. Stacks on tuned.yaml and cpu.yaml too.
thresholds_hu: [-910, -800, -600, 150, 400]  # between the six levels; take them from your CT's density curve
levels_hu: [-1024, -800, -600, 0, 200, 600]

ct_scale: {_target_: custom_transforms.SimplifyCTd, thresholds_hu: "@thresholds_hu", levels_hu: "@levels_hu"}
out_channels: $len(@levels_hu)
loss: {_target_: synthetic_ct.training.LevelCrossEntropy}
