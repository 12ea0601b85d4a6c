# The paper's data, models and schedule. The recipe's README says how to get the corpus.
# The paths are relative to the working folder.
data:
  speech: corpora/dns/datasets/clean
  noise: corpora/dns/datasets/noise
  simulated_rooms: 20000
  valid_clips: 2000
  test_clips: 4000
  more_test_clips: 4000
  test_seconds: 4
  scene:
    tail_share: 0
    anechoic_share: 0
    positions: 8
    position_error: 0
    gain_error_db: 0
    sensor_noise_db: [-200, -200]
    speech_shaped_share: 0
    uncorrelated_share: 0
  mixing:
    snr_db: [-5, 10]
    level_db: [-60, -20]
    second_noise_share: 0.9
    high_snr_share: 0
    clean_share: 0
    white_noise_share: 0
    late_start_share: 0
    speed_share: 0
    equaliser_share: 0
    offset_share: 0
    # band_edge_share stays, unlike in the paper. Without it a model damages resampled files.
server:
  model:
    type: se_core.models.cloudboost.SpatialNet
    along_time: attention
  loss:
    type: se_core.training.cloudboost_losses.PCMLoss
  steps: 2000000  # 100 times 80,000 clips
  batch: 4
  validations: 20
  precision: bf16
  optimiser:
    name: adam
    rate: 1.0e-3
    weight_decay: 0
train:
  model:
    edge:
      fusion: paper
      relative: false
      loading: 1.0e-4
      leak: 0
      helped_leak: 0
    outages: false
  steps: 250000  # 100 times 80,000 clips
  batch: 32
  validations: 20
  precision: bf16
  optimiser:
    name: adam
    rate: 1.0e-3
    weight_decay: 0
    warmup: 0
    decay: 0.5
    clip_norm: 0.03
quantize:
  mode: none
