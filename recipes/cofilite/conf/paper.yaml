# The paper's data and schedule. The recipe's README says how to get the corpora.
# The paths are relative to the working folder.
data:
  speech:
    - corpora/dns3/datasets/clean/read_speech
    - corpora/dns3/datasets/clean/emotional_speech
    - corpora/dns3/datasets/clean/french_data
    - corpora/dns3/datasets/clean/german_speech
    - corpora/dns3/datasets/clean/italian_speech
    - corpora/dns3/datasets/clean/mandarin_speech
    - corpora/dns3/datasets/clean/russian_speech
    - corpora/dns3/datasets/clean/singing_voice
    - corpora/dns3/datasets/clean/spanish_speech
    - corpora/didispeech
  noise: corpora/dns3/datasets/noise
  # SLR28 is left out: it repeats these rooms and mixes noise recordings in with them.
  responses: corpora/dns3/datasets/impulse_responses/SLR26
  simulated_rooms: 0
  fixed_mixtures: 72000
  fixed_seconds: 10
  valid_clips: 1000
  test_clips: 1000
  test_seconds: 10
  mixing:
    snr_db: [-5, 15]
    reverb_share: 1
    high_snr_share: 0
    clean_share: 0
    noise_only_share: 0
    second_noise_share: 0
    white_noise_share: 0
    late_start_share: 0
    speed_share: 0
    equaliser_share: 0
    offset_share: 0
    # band_edge_share stays, unlike in the paper. Without it a model damages resampled files.
  test_mixing:
    reverb_share: 1
train:
  steps: 250000
  batch: 8
  clip_seconds: 10
  validations: 50  # the paper validates 200 times; ours scores each clip four ways
  loss_level_db: null
  optimiser:
    name: adam
    rate: 1.0e-3
    weight_decay: 0
    warmup: 0.1
    decay: 0.9
    decay_shape: cosine
