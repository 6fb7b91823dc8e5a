"""What a person does to a dataset: describe, preview, measure, check and pack it."""
