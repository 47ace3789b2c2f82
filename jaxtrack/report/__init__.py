"""Tables, plots, pages and overlay videos."""
