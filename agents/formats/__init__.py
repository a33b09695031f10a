"""Detecting file types, and extracting text and images from files."""
