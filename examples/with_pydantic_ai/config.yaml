name: with-pydantic-ai
kind: python
entry: app:chat
