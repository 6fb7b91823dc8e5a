"""What is done to an image. An operation draws and returns steps; a program is a recipe's lists of operations."""
