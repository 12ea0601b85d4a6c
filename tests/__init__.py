"""A regular package, or the `tests` that sofar installs would be imported in its place."""
