"""Django middleware for the whole site."""
