"""Settings and presets. They are checked here, once; the rest of the library trusts them."""
