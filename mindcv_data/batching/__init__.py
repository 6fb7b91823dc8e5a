"""Runs a Program over an order into batches, and knows where its caller is. It needs no MindSpore."""
