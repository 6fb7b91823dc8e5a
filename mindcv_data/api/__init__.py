"""The public functions, and the YAML that drives them."""
