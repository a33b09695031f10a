"""The page's websocket, which sends HTML as runs change."""
