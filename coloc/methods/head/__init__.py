"""A small box head on Consensus's tokens, so with no further network pass.

`network` is the head, and `teaching` makes the shipped one. `plus` is the method `consensus-plus`, in which `fusion`
joins the head to a concept. With a user's labels, `tuning` adapts it to a class, and `tiles` brings small objects up
to its scale.
"""
