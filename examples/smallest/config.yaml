name: smallest
kind: python
entry: app:chat
description: Counts your messages. It needs no model.
