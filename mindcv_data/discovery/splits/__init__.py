"""Which data is a split: by the names of folders and files, or by the values of a column."""
