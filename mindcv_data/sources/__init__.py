"""Samples by index. A source knows nothing of randomness, ranks or MindSpore."""
