"""The names of the built-in tools."""

BUILTIN_TOOLS = (
    "calculator python fetch_url web_search query_table chart artifact_list artifact_read artifact_write".split()
)
