"""The method: sampling, masks, the split of the entropy and the branch rules."""
