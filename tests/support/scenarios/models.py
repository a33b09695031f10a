"""The API key for tests of the model catalog."""

API_KEY = "a-key-that-stays-secret"
