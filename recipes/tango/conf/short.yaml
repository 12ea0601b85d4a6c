# On top of `release`: the paper's networks, loss and filters at the README's one short budget.
train:
  model:
    cues: false
    outage_share: 0
    spatial_filter:
      steps: 3  # in place of the tracker, which PyTorch runs a frame at a time
      forgetting: 0.99
      loading: 1.0e-5
      trade_off: 1
      post_filter: null
    training_filter:
      kind: sdw-mwf
      forgetting: null
  loss:
    type: se_core.training.mask_losses.MaskAndFilterLoss
  compile: false
  steps: 400
  clip_seconds: 2
quantize:
  steps: 60
  calibration_batches: 10
