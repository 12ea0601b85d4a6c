# What every run of this recipe shares. docs/config.md lists all keys and their defaults.
name: tango
data:
  scene:
    layout: head
    smallest_room: [3, 3, 2.4]
    largest_room: [9, 7, 3.5]
    tail_share: 1
    rt60: [0.12, 0.7]
    anechoic_share: 0.08
    heights: [1.1, 1.8]
    target_distance: [0.7, 2]
    target_degrees: 15
    apart_degrees: 25
    talker_distance: 1
    most_noises: 3
    speech_shaped_share: 0.3
    talkers_share: 0.2
    talkers: [1, 4]
    sir_db: [0, 15]
    gain_error_db: 3
    sensor_noise_db: [-65, -35]
  mixing:
    snr_db: [-10, 10]
    high_snr_share: 0.12
    clean_share: 0.03
    second_noise_share: 0.3
train:
  model:
    type: se_core.models.tango.Tango
    groups: 2
    cues: true
    outage_share: 0.2
    spatial_filter:
      kind: gevd
      steps: 2
      forgetting: 0.985
      loading: 1.0e-4
      trade_off: 0.1
      post_filter: [0.1, 15]
  loss:
    type: se_core.training.mask_losses.BinauralLoss
score:
  metrics: [si_sir, si_sdr, si_sar, stoi, pesq, ild_error, ipd_error]
