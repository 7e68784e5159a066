"""Plans for `batch_invariant`. All of a layer's do the same arithmetic, in the same order."""
