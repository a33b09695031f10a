"""Every change to a conversation. The pages and the API share these functions."""
