"""Where the two stores meet: the settle and the drain as group commits, the sweep, and replay."""
