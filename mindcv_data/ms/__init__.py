"""The boundary with MindSpore, and the only package that imports it."""
