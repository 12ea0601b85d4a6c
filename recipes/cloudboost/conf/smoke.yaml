# Every stage in seconds, to test the plumbing. The models learn nothing.
data:
  speech: ${demo_corpus:}/speech
  noise: ${demo_corpus:}/noise
  simulated_rooms: 2
  scene:
    positions: 1
  valid_clips: 1
  test_clips: 2
  more_test_clips: 1
  test_seconds: 1.5
  workers: 1
server:
  model:
    layers: 3
    channels: 16
    hidden: 16
  steps: 2
  batch: 2
  clip_seconds: 0.5
  validations: 1
train:
  steps: 2
  batch: 2
  clip_seconds: 0.5
  validations: 1
quantize:
  calibration_batches: 2
  steps: 1
  validations: 1
score:
  metrics: [si_sdr, pesq, stoi]
  workers: 1
