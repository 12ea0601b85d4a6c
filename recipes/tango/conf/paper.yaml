# MN-TANGO as published: plain magnitudes, the paper's loss through a whole-clip SDW-MWF, and
# nothing after the rank-1 filter. The paper gives no causal filter, batch size or number of steps.
# The paths are relative to the working folder; the recipe's README says how to get the corpora.
data:
  speech: corpora/LibriSpeech/train-clean-360
  noise: corpora/disco_noise
train:
  model:
    groups: null
    relative_levels: false
    outage_share: 0
    spatial_filter:
      kind: gevd-tracked
      steps: 1
      forgetting: 0.99
      loading: 1.0e-5
      post_filter: null
    training_filter:
      kind: sdw-mwf
      forgetting: null
  loss:
    type: se_core.training.mask_losses.MaskAndFilterLoss
  steps: 100000
  batch: 16
  clip_seconds: 8.192  # 512 frames
  optimiser:
    name: adam
    rate: 5.0e-4
    weight_decay: 0
    warmup: 0
    decay: 0
quantize:
  rate: 1.0e-4
  steps: 20000
