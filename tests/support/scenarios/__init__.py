"""Agents, scripts and helpers that tests of one topic share across test directories."""
