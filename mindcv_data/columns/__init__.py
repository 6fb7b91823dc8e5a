"""A sample is named columns, and each has a Kind. Only a kind's own module in `kinds/` knows what it holds."""
