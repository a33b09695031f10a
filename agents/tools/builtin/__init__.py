"""The tools that come with Runsite."""
