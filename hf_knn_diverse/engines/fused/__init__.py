"""The engine that runs a model's weights through our own layers, on an x86 CPU."""
