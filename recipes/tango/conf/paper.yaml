# MN-TANGO as published: plain magnitudes, the paper's loss through a whole-clip SDW-MWF, and
# nothing after the rank-1 filter. The paper gives no causal filter, batch size or number of steps.
# The paths are relative to the working folder; the recipe's README says how to get the corpora.
data:
  speech: corpora/LibriSpeech
  noise: corpora/disco_noises
  test: corpora/BinauRec
  simulated_rooms: 20000
  valid_clips: 240
  test_clips: 1200
  test_seconds: 8
  scene:
    largest_room: [8, 5, 3]
    rt60: [0.15, 0.4]
    anechoic_share: 0
    target_distance: [1, 2]
    talkers_share: 0
    uncorrelated_share: 0
    most_noises: 1
  mixing:
    high_snr_share: 0
    clean_share: 0
    noise_only_share: 0
    white_noise_share: 0
    late_start_share: 0
    speed_share: 0
    equaliser_share: 0
    offset_share: 0
train:
  model:
    groups: null
    cues: false
    outage_share: 0
    spatial_filter:
      kind: gevd-tracked
      forgetting: 0.99
      loading: 1.0e-5
      trade_off: 1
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
