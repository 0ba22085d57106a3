"""The learning methods: a file each, and their table in `catalog`."""
