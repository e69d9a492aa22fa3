# IMPACT-Synth's loss and optimiser, to stack on peer.yaml in training.
learning_rate: 1.0e-3
method:
  _target_: synthetic_ct.training.Paired
  generator: "@network_def"
  losses: "@losses"
  optimizer: {_target_: torch.optim.AdamW, _mode_: callable, lr: "@learning_rate", fused: true}
