"""Training with Lightning: the module, its losses, optimisers, schedule and checkpoints."""
