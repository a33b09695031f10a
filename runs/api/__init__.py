"""The REST API for reading and controlling runs."""
