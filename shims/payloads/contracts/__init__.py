"""Versions, and the changes between them.

`file` reads contract files, `changes` holds each kind of change with both of its directions, `paths` finds the
places that a change touches, `consistency` refuses changes that cannot follow each other, and `versions` is the
result. The change from v2.0 to v2.1 is an ordinary contract file, builtin.toml.
"""
