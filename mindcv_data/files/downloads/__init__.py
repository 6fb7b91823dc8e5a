"""Fetching, checking and installing the datasets that are known by name."""
