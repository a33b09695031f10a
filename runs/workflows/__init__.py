"""Workflows: planning a run's nodes, reusing nodes from earlier runs, and executing them."""
