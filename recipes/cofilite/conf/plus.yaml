# CoFi-Lite Large with our phase correction.
name: cofilite-plus
train:
  model:
    coarse_widths: [6, 12, 14]
    fine_widths: [14]
    fusion_width: 102
    phase_width: 16
