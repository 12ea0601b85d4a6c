# What every run of this recipe shares. docs/config.md lists all keys and their defaults.
name: tango
train:
  model:
    type: se_core.models.tango.Tango
    groups: 2
    relative_levels: true
    outage_share: 0.2
    spatial_filter:
      kind: gevd
      steps: 2
      forgetting: 0.97
      loading: 1.0e-4
      post_filter: [0.2, 10]
  loss:
    type: se_core.training.mask_losses.GuidedHybridLoss
score:
  metrics: [si_sir, si_sdr, si_sar, stoi, pesq, ild_error, ipd_error]
