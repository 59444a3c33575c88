"""Running a model one token at a time. Each engine implements `protocols.Engine`."""
