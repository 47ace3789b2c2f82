"""The stages of the tracking step that have no learned weights."""
