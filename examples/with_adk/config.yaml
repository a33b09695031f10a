name: with-adk
kind: python
entry: app:chat
