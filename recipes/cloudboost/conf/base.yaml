# What every run of this recipe shares. docs/config.md lists all keys and their defaults.
name: cloudboost
data:
  scene:
    layout: array
  mixing:
    snr_db: [-8, 12]
    high_snr_share: 0.1
    clean_share: 0.02
    noise_only_share: 0
    second_noise_share: 0.8
    level_db: [-62, -12]
server:
  model:
    type: se_core.models.cloudboost.GuidedSpatialNet
    microphones: ${data.scene.microphones}
  loss:
    type: se_core.training.cloudboost_losses.SNRLoss
  clip_seconds: 4
  monitor: valid/si_sdr
  optimiser:
    rate: 4.0e-3
train:
  model:
    type: se_core.models.cloudboost.CloudBoost
    edge:
      type: se_core.models.cloudboost.TinyGRU
      microphones: ${data.scene.microphones}
      late_input: true
      film: vectors
      fusion: matched
      delay: 8
      relative: true
      loading: 1.0e-5
      leak: 0.004
      helped_leak: 0.025
    server: ${server.model}
    outages: true
  loss:
    type: se_core.training.cloudboost_losses.SNRLoss
  clip_seconds: 4
  monitor: valid/si_sdr
  optimiser:
    rate: 4.0e-3
quantize:
  teacher: null
score:
  metrics: [si_sdr, pesq, pesq_nb, stoi]
