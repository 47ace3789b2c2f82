"""Images, video and overlay rendering."""
