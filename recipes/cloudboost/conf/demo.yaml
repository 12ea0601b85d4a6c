# The default: a few minutes on a laptop, on the small synthetic corpus in the package.
# No server learns much in that time, so it starts from the shipped one. The edge starts afresh.
data:
  speech: ${demo_corpus:}/speech
  noise: ${demo_corpus:}/noise
  held_out_share: 0.1
  simulated_rooms: 100
  scene:
    positions: 1
  valid_clips: 6
  test_clips: 12
  more_test_clips: 4
  test_seconds: 4
server:
  init: cloudboost-server
  max_time: 15s
  batch: 2
  clip_seconds: 2
  validations: 1
  optimiser:
    init_factor: 0.02
train:
  max_time: 90s
  batch: 2
  clip_seconds: 2
  validations: 2
quantize:
  calibration_batches: 5
  max_time: 10s
  validations: 1
