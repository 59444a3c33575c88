"""The engine that calls a model's own `forward`."""
