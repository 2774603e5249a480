"""The peers: how each is called, and the settings that it may try."""
