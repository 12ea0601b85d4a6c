# Train the masks alone, with no loss on what the filters make of them.
train:
  loss:
    type: se_core.training.mask_losses.MaskAndFilterLoss
    mask_share: 1
