"""What plugs into `model.generate`: the kNN logits processor and group beam search."""
