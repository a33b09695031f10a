"""Eval cases, and running an agent against them."""
