"""All the side services of a story as one store: a relay sees their turns, and a reading what each turn changed."""
