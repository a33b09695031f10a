"""Querying the search API."""


def search_locations(client, query="", **filters):
    """Return the location label of each match, such as "Card 1"."""
    return [match["place"] for match in client.get("search/", params={"q": query, **filters}).json()["results"]]
