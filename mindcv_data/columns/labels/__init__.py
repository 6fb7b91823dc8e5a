"""What labels mean, in any format: their kind, and the number of each class."""
