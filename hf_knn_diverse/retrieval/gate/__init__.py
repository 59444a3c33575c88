"""The gate, which sets the weight and the temperature of retrieval at each step."""
