"""Train steps, losses, optimisers, augmentation, and the one training loop."""
