"""The same launch on another build of the engine, or with other releases of some of its packages."""
