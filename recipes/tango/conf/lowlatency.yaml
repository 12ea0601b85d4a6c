# 8 ms of latency: a hop of 4 ms, in frames that are still 32 ms long.
name: tango-lowlatency
train:
  model:
    hop: 64
    spatial_filter:
      forgetting: 0.9975
