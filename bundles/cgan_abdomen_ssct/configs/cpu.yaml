# The published method at half the width and on smaller patches, to learn in 15 minutes on two cores.
max_minutes: 15
learning_rate: 1.0e-3
schedule: {_target_: synthetic_ct.training.linear_decay, _mode_: callable}
patch_size: [128, 128]
widths: [32, 64, 128, 256, 256, 256, 256]
discriminator_width: 16
