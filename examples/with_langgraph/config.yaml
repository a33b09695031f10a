name: with-langgraph
kind: python
entry: app:chat
