"""A study's deliverable as a Jupyter notebook."""
