# The paper's baseline cycleGAN-trunc: a plain cycleGAN, which sees truncated MR everywhere.
real_mr: mr
