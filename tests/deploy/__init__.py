"""Checks of the image and of deploy/, against the real programs that read them."""
