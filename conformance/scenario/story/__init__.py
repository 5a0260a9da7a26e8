"""Plays a story again and again: without a fault to learn its outcome, and then with one fault each time."""
