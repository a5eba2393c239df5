"""Finding a cause with no knowledge of it: what could be taken away, and the halving that narrows it down."""
