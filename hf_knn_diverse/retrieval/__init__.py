"""From neighbours to a distribution: perturbations, interpolation and the logits processor."""
