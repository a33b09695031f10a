name: with-http
kind: python
entry: app:chat
