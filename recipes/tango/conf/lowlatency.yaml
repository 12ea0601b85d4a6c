# 8 ms of latency: a hop of 4 ms, in frames that are still 32 ms long.
name: tango-lowlatency
train:
  model:
    groups: 8  # it runs four times as often
    hop: 64
    spatial_filter:
      forgetting: 0.996
