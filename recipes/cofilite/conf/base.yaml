# What every run of this recipe shares. docs/config.md lists all keys and their defaults.
name: cofilite
train:
  model:
    type: se_core.models.CoFiLite
  loss:
    type: se_core.training.losses.HybridLoss
