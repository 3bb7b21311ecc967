"""The benchmark models, and the race against other engines: `python -m bench --help`."""
