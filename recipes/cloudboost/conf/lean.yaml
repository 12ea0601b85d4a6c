# FiLM by scalars, for a downlink of 266 kbit/s.
train:
  model:
    edge:
      film: scalars
