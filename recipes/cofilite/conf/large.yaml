# CoFi-Lite Large.
name: cofilite-large
train:
  model:
    coarse_widths: [6, 12, 14]
    fine_widths: [14]
    fusion_width: 102
